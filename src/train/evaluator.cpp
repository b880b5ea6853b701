#include "train/evaluator.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "tensor/fail.hpp"
#include "tensor/numbers.hpp"
#include "train/prefetcher.hpp"

namespace tarn {
namespace {

constexpr size_t kMistakesKept = 24;

int64_t widest_sample(const Network& network) {
  int64_t widest = network.sample_shape().elements();
  for (size_t i = 0; i < network.size(); ++i) {
    const auto* block = dynamic_cast<const Network*>(&network.layer(i));
    widest = std::max(widest, block != nullptr ? widest_sample(*block) : network.output_shape(i).sample().elements());
  }
  return widest;
}

/// It depends on the model alone, so that a model scores the same whatever it was trained with.
int64_t test_batch_size(const Network& network) {
  return std::clamp<int64_t>((1 << 25) / widest_sample(network), 1, 128);
}

size_t predicted_class(std::span<const float> outputs, const LossOptions& loss) {
  if (outputs.size() > 1 || std::holds_alternative<CrossEntropy>(loss)) {
    return static_cast<size_t>(std::ranges::max_element(outputs) - outputs.begin());
  }
  return outputs.front() > (std::holds_alternative<Mse>(loss) ? 0.5F : 0.0F) ? 1 : 0;
}

double confidence_in(size_t prediction, std::span<const float> outputs, const LossOptions& loss) {
  const double largest = std::ranges::max(outputs);
  if (std::holds_alternative<CrossEntropy>(loss)) {
    double total = 0;
    for (const float output : outputs) total += std::exp(output - largest);
    return 1 / total;
  }
  const double yes = std::holds_alternative<Mse>(loss) ? std::clamp(largest, 0.0, 1.0) : 1 / (1 + std::exp(-largest));
  return outputs.size() == 1 && prediction == 0 ? 1 - yes : yes;
}

/// Adds up the results of batches.
class Tally {
 public:
  Tally(const Batcher& batcher, const LossOptions& loss)
      : loss_(loss),
        classes_(to_size(batcher.classes())),
        width_(to_size(batcher.outputs())),
        sums_(kConfusion + classes_ * classes_) {}

  void add(int64_t first, const Samples& samples, std::span<const float> outputs, double mean_loss) {
    const auto* entropy = std::get_if<CrossEntropy>(&loss_);
    for (size_t row = 0; row < samples.labels.size(); ++row) {
      const size_t label = to_size(samples.labels[row]);
      const double weight = entropy == nullptr || entropy->weight.empty() ? 1 : entropy->weight[label];
      sums_[kLoss] += mean_loss * weight;
      sums_[kWeight] += weight;
      if (classes_ > 0) classify(first + static_cast<int64_t>(row), label, outputs.subspan(row * width_, width_));
    }
    for (size_t i = 0; classes_ == 0 && i < outputs.size(); ++i)
      sums_[kError] += std::abs(outputs[i] - samples.targets[i]);
    keep_worst();
  }

  void merge(ProcessGroup& processes) {
    processes.sum(sums_);
    // Each process fills its own slots, so the sum gathers them. An empty slot's label equals its prediction.
    std::vector<std::array<double, 4>> slots(kMistakesKept * to_size(processes.size()));
    auto slot = slots.begin() + static_cast<int64_t>(kMistakesKept) * processes.rank();
    for (const auto& [index, label, prediction, confidence] : std::exchange(mistakes_, {})) {
      *slot++ = {static_cast<double>(index), static_cast<double>(label), static_cast<double>(prediction), confidence};
    }
    processes.sum({slots.front().data(), 4 * slots.size()});
    for (const auto& [index, label, prediction, confidence] : slots) {
      if (label == prediction) continue;
      mistakes_.push_back({std::llround(index), std::llround(label), std::llround(prediction), confidence});
    }
    keep_worst();
  }

  Evaluation result(int64_t samples) const {
    Evaluation scores{.loss = sums_[kWeight] > 0 ? sums_[kLoss] / sums_[kWeight] : 0, .mistakes = mistakes_};
    for (size_t label = 0; label < classes_; ++label) {
      const auto row = std::span(sums_).subspan(kConfusion + label * classes_, classes_);
      scores.confusion.emplace_back(row.begin(), row.end());
      scores.accuracy += row[label];
    }
    scores.accuracy /= static_cast<double>(samples);
    scores.mean_absolute_error = sums_[kError] / static_cast<double>(to_size(samples) * width_);
    return scores;
  }

 private:
  /// Places in `sums_`.
  enum : uint8_t { kLoss, kWeight, kError, kConfusion };

  void classify(int64_t index, size_t label, std::span<const float> outputs) {
    const size_t prediction = predicted_class(outputs, loss_);
    ++sums_[kConfusion + label * classes_ + prediction];
    if (prediction == label) return;
    const double confidence = confidence_in(prediction, outputs, loss_);
    if (std::isnan(confidence)) return;
    mistakes_.push_back({index, static_cast<int64_t>(label), static_cast<int64_t>(prediction), confidence});
  }

  void keep_worst() {
    std::ranges::sort(mistakes_, {},
                      [](const Mistake& mistake) { return std::pair(-mistake.confidence, mistake.index); });
    mistakes_.resize(std::min(mistakes_.size(), kMistakesKept));
  }

  const LossOptions& loss_;
  size_t classes_;
  size_t width_;
  std::vector<double> sums_;
  std::vector<Mistake> mistakes_;
};

}  // namespace

Evaluator::Evaluator(Network& network, const Dataset& dataset, const Normalization& normalization, const Loss& loss,
                     std::shared_ptr<ProcessGroup> processes)
    : network_(network),
      loss_(loss),
      processes_(std::move(processes)),
      batcher_(network, dataset, normalization, loss),
      batch_size_(test_batch_size(network)) {
  constexpr int64_t kMaxClasses = 1 << 14;  // the confusion matrix then takes 2 GiB
  if (batcher_.classes() > kMaxClasses) {
    fail("the model has {} classes, past the limit of {} for a test", batcher_.classes(), kMaxClasses);
  }
  pass_for(std::min(batch_size_, dataset.size()));  // so that a fault shows before any training
}

Evaluator::Pass& Evaluator::pass_for(int64_t rows) {
  if (const auto known = passes_.find(rows); known != passes_.end()) return known->second;
  Feed feed(network_, batcher_, loss_, rows);
  Step step(network_.device(), [&] {
    const Tensor output = network_.forward(feed.input(), Mode::Inference);
    return Tensors{output, feed.loss(output).value};
  });
  return passes_.emplace(rows, Pass{std::move(feed), std::move(step)}).first->second;
}

Evaluation Evaluator::run() {
  const int64_t samples = batcher_.dataset().size();
  const BatchShare share = BatchShare::of(processes_, ceil_div(samples, batch_size_));
  const auto load = [&](int64_t number, Batch& batch) {
    std::vector<int32_t> indices(to_size(std::min(batch_size_, samples - number * batch_size_)));
    std::iota(indices.begin(), indices.end(), static_cast<int32_t>(number * batch_size_));
    batcher_.gather(indices, batch.sides.front());
  };
  Prefetcher batches(load, share.first, share.first + share.count, batch_size_ * network_.sample_shape().elements());
  Tally tally(batcher_, loss_.options());
  for (int64_t number = share.first; number < share.first + share.count; ++number) {
    const Batch& batch = batches.next();
    auto& [feed, step] = pass_for(std::ssize(batch.sides.front().labels));
    feed.write(batch);
    step.run();
    tally.add(number * batch_size_, batch.sides.front(), step.outputs()[0].to_vector(), step.outputs()[1].item());
  }
  tally.merge(*processes_);
  return tally.result(samples);
}

}  // namespace tarn
