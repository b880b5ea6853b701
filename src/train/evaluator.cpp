#include "train/evaluator.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <numeric>
#include <utility>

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

/// What a loss makes of the outputs of a classifier.
enum class Outputs : uint8_t { SoftmaxLogits, SigmoidLogits, Values };

Outputs outputs_under(const Loss& loss) {
  if (loss.takes_classes()) return Outputs::SoftmaxLogits;
  const LossOptions* first = &loss.options();
  while (const auto* sum = std::get_if<LossSum>(first)) first = &sum->terms.front().loss;
  const bool squashes = std::holds_alternative<BceWithLogits>(*first) || std::holds_alternative<Dice>(*first) ||
                        std::holds_alternative<Focal>(*first);
  return squashes ? Outputs::SigmoidLogits : Outputs::Values;
}

size_t predicted_class(std::span<const float> outputs, Outputs kind) {
  if (outputs.size() > 1 || kind == Outputs::SoftmaxLogits) {
    return static_cast<size_t>(std::ranges::max_element(outputs) - outputs.begin());
  }
  return outputs.front() > (kind == Outputs::Values ? 0.5F : 0.0F) ? 1 : 0;
}

double confidence_in(size_t prediction, std::span<const float> outputs, Outputs kind) {
  const double largest = std::ranges::max(outputs);
  if (kind == Outputs::SoftmaxLogits) {
    double total = 0;
    for (const float output : outputs) total += std::exp(output - largest);
    return 1 / total;
  }
  const double yes = kind == Outputs::Values ? std::clamp(largest, 0.0, 1.0) : 1 / (1 + std::exp(-largest));
  return outputs.size() == 1 && prediction == 0 ? 1 - yes : yes;
}

/// The rows of all processes. Each fills its own part of a list, so a sum gathers them.
template <size_t Width>
std::vector<std::array<double, Width>> gather_rows(const std::vector<std::array<double, Width>>& own,
                                                   ProcessGroup& processes) {
  std::vector<double> counts(to_size(processes.size()));
  counts[to_size(processes.rank())] = static_cast<double>(own.size());
  processes.sum(counts);
  const auto rows_before = [&](int64_t rank) {
    return std::llround(std::reduce(counts.begin(), counts.begin() + rank));
  };
  std::vector<std::array<double, Width>> all(to_size(rows_before(processes.size())));
  std::ranges::copy(own, all.begin() + rows_before(processes.rank()));
  if (!all.empty()) processes.sum({all.front().data(), Width * all.size()});
  return all;
}

/// Adds up the results of batches.
class Tally {
 public:
  Tally(const Batcher& batcher, const Loss& loss)
      : loss_(loss),
        kind_(outputs_under(loss)),
        classes_(to_size(batcher.classes())),
        width_(to_size(batcher.outputs())) {}

  void add(int64_t first, const Samples& samples, std::span<const float> outputs, double mean_loss) {
    const auto* entropy = std::get_if<CrossEntropy>(&loss_.options());
    for (size_t row = 0; row < samples.labels.size(); ++row) {
      const size_t label = to_size(samples.labels[row]);
      if (classes_ > 0 && loss_.ignores(samples.labels[row])) continue;
      const double weight = classes_ == 0 || entropy == nullptr || entropy->weight.empty() ? 1 : entropy->weight[label];
      sums_[kLoss] += mean_loss * weight;
      sums_[kWeight] += weight;
      if (classes_ > 0) classify(first + static_cast<int64_t>(row), label, outputs.subspan(row * width_, width_));
    }
    if (classes_ == 0 && loss_.takes_classes()) {
      count_wrong_cells(outputs, samples.targets);
    } else if (classes_ == 0) {
      for (size_t i = 0; i < outputs.size(); ++i) sums_[kError] += std::abs(outputs[i] - samples.targets[i]);
      sums_[kCompared] += static_cast<double>(outputs.size());
    }
    keep_worst();
  }

  void merge(ProcessGroup& processes) {
    processes.sum(sums_);
    std::vector<std::array<double, 3>> cells;
    for (const auto& [cell, count] : std::exchange(confusion_, {})) {
      cells.push_back({static_cast<double>(cell.first), static_cast<double>(cell.second), static_cast<double>(count)});
    }
    for (const auto& [label, prediction, count] : gather_rows(cells, processes)) {
      confusion_[{std::llround(label), std::llround(prediction)}] += std::llround(count);
    }
    std::vector<std::array<double, 4>> worst;
    for (const auto& [index, label, prediction, confidence] : std::exchange(mistakes_, {})) {
      worst.push_back(
          {static_cast<double>(index), static_cast<double>(label), static_cast<double>(prediction), confidence});
    }
    for (const auto& [index, label, prediction, confidence] : gather_rows(worst, processes)) {
      mistakes_.push_back({std::llround(index), std::llround(label), std::llround(prediction), confidence});
    }
    keep_worst();
  }

  Evaluation result() const {
    Evaluation scores{.loss = sums_[kWeight] > 0 ? sums_[kLoss] / sums_[kWeight] : 0, .mistakes = mistakes_};
    scores.sparse_confusion.classes = static_cast<int64_t>(classes_);
    for (const auto& [cell, count] : confusion_) {
      scores.sparse_confusion.cells.push_back({cell.first, cell.second, count});
      if (cell.first == cell.second) scores.accuracy += static_cast<double>(count);
    }
    const double compared = std::max(sums_[kCompared], 1.0);
    scores.mean_absolute_error = sums_[kError] / compared;
    scores.accuracy =
        classes_ == 0 && loss_.takes_classes() ? 1 - scores.mean_absolute_error : scores.accuracy / compared;
    return scores;
  }

 private:
  /// Places in `sums_`.
  enum : uint8_t { kLoss, kWeight, kError, kCompared, kSums };

  void count_wrong_cells(std::span<const float> outputs, std::span<const float> labels) {
    const size_t classes = outputs.size() / labels.size();
    const size_t cells = width_ / classes;
    for (size_t i = 0; i < labels.size(); ++i) {
      if (loss_.ignores(labels[i])) continue;
      const auto logit = [&](size_t label) { return outputs[i / cells * width_ + label * cells + i % cells]; };
      size_t best = 0;
      for (size_t label = 1; label < classes; ++label) best = logit(label) > logit(best) ? label : best;
      sums_[kError] += static_cast<float>(best) != labels[i] ? 1 : 0;
      ++sums_[kCompared];
    }
  }

  void classify(int64_t index, size_t label, std::span<const float> outputs) {
    const size_t prediction = predicted_class(outputs, kind_);
    ++sums_[kCompared];
    ++confusion_[{static_cast<int64_t>(label), static_cast<int64_t>(prediction)}];
    if (prediction == label) return;
    const double confidence = confidence_in(prediction, outputs, kind_);
    if (std::isnan(confidence)) return;
    mistakes_.push_back({index, static_cast<int64_t>(label), static_cast<int64_t>(prediction), confidence});
  }

  void keep_worst() {
    std::ranges::sort(mistakes_, {},
                      [](const Mistake& mistake) { return std::pair(-mistake.confidence, mistake.index); });
    mistakes_.resize(std::min(mistakes_.size(), kMistakesKept));
  }

  const Loss& loss_;
  Outputs kind_;
  size_t classes_;
  size_t width_;
  std::array<double, kSums> sums_{};
  /// By label and prediction.
  std::map<std::pair<int64_t, int64_t>, int64_t> confusion_;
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
  Tally tally(batcher_, loss_);
  for (int64_t number = share.first; number < share.first + share.count; ++number) {
    const Batch& batch = batches.next();
    auto& [feed, step] = pass_for(std::ssize(batch.sides.front().labels));
    feed.write(batch);
    step.run();
    tally.add(number * batch_size_, batch.sides.front(), step.outputs()[0].to_vector(), step.outputs()[1].item());
  }
  tally.merge(*processes_);
  return tally.result();
}

}  // namespace tarn
