#include "train/evaluator.hpp"

#include <algorithm>
#include <numeric>

#include "data/images/pixels.hpp"
#include "data/pairs/pair_set.hpp"
#include "layers/layer_call.hpp"
#include "tensor/fail.hpp"
#include "tensor/numbers.hpp"
#include "train/prefetcher.hpp"

namespace tarn {
namespace {

/// It depends on the model alone, so that a model scores the same whatever it was trained with.
int64_t test_batch_size(const Job& job) {
  int64_t widest = job.head.input.elements();
  for (const Layer* layer : job.network.descendants())
    widest = std::max(widest, layer->output_shape().sample().elements());
  return std::clamp<int64_t>((1 << 25) / widest, 1, 128);
}

}  // namespace

Evaluator::Evaluator(const Job& job, const Dataset& dataset, const Normalization& normalization, const Loss& loss,
                     std::shared_ptr<ProcessGroup> processes, int64_t tile, const FeatureRoom& room, BatchLoss own_loss)
    : job_(job),
      loss_(loss),
      own_loss_(job.is_raw() ? std::move(own_loss) : nullptr),
      processes_(std::move(processes)),
      batcher_(job, dataset, normalization, {}, room),
      batch_size_(test_batch_size(job)) {
  // Planning now shows a fault before any training.
  if (job.task.has_cells()) {
    tiler_.emplace(job, normalization, tile).prepare(job.pair_of(dataset, 0).input->sides());
  } else {
    pass_for(std::min(batch_size_, dataset.size()));
  }
}

Evaluator::Pass& Evaluator::pass_for(int64_t rows) {
  if (const auto known = passes_.find(rows); known != passes_.end()) return known->second;
  Feed feed(batcher_, job_.network.device(), rows);
  Step step(job_.network.device(), [&] {
    const TrainingScope restores_modes(job_.network);  // a loss of the program's own may switch them
    const ScopedValue testing(LayerCall::is_testing, true);
    if (own_loss_) return Tensors{own_loss_(feed.batch())};
    const Tensor output = batcher_.recording([&] { return job_.network(feed.input()); });
    return job_.is_raw() ? Tensors{feed.loss(loss_, output)} : Tensors{feed.loss(loss_, output), output};
  });
  // The counters of random numbers are put back afterwards.
  if (own_loss_ && std::ranges::any_of(step.state(), is_floating, &Tensor::dtype))
    fail(
        "the loss changes a tensor, so testing would learn from the test set. Change it only if a module is "
        "training().");
  return passes_.emplace(rows, Pass{std::move(feed), std::move(step)}).first->second;
}

void Evaluator::run_batches(const Add& add) {
  const int64_t samples = batcher_.size();
  const BatchShare share = BatchShare::of(processes_, ceil_div(samples, batch_size_));
  const auto rows_of = [&](int64_t number) { return std::min(batch_size_, samples - number * batch_size_); };
  const auto load = [&](int64_t number, Batch& batch) {
    std::vector<int32_t> indices(to_size(rows_of(number)));
    std::iota(indices.begin(), indices.end(), static_cast<int32_t>(number * batch_size_));
    batcher_.gather(indices, 0, batch.sides.front());
  };
  Prefetcher batches(load, share.first, share.first + share.count, batch_size_ * job_.head.input.elements());
  const size_t width = to_size(job_.head.output.elements());
  std::vector<std::pair<Tensor, Array>> counters;
  for (int64_t number = share.first; number < share.first + share.count; ++number) {
    Batch& batch = batches.next();
    auto& [feed, step] = pass_for(rows_of(number));
    for (const Tensor& counter : step.state()) counters.emplace_back(counter, counter.read());
    feed.write(batch);
    step.run();
    const double loss = step.output().item();
    const std::vector<float> outputs =
        job_.is_raw() ? std::vector<float>(to_size(rows_of(number))) : step.outputs()[1].to_vector();
    for (int64_t row = 0; row < rows_of(number); ++row) {
      add(number * batch_size_ + row, {{&outputs[to_size(row) * width], width}, job_.head.output},
          {batch.sides.front(), row}, loss);
    }
  }
  for (auto saved = counters.rbegin(); saved != counters.rend(); ++saved) saved->first.write(saved->second);
}

void Evaluator::run_images(Tiler& tiler, const Add& add) {
  const Dataset& dataset = batcher_.dataset();
  const Device& device = job_.network.device();
  const BatchShare share = BatchShare::of(processes_, dataset.size());
  for (int64_t index = share.first; index < share.first + share.count; ++index) {
    const ImagePair pair = job_.pair_of(dataset, index);
    tiler.run(*noisy_input(pair, to_size(index)), [&](const Piece& piece) {
      if (piece.whole != pair.target->sides()) {
        fail("{}: its target is {}, but the model gives {}", dataset.place_of(index), size_text(pair.target->sides()),
             size_text(piece.whole));
      }
      const Shape shape = piece.shape.batched(1);
      NamedArrays targets = job_.task.blank_targets(job_.head, shape);
      const Distortion crop(piece.whole, sides_of(piece.shape), piece.corner);
      job_.task.write_targets(job_.head, {dataset, index, pair, crop, {}}, {targets, 0});
      const Tensor output = Tensor::empty(device, shape);
      output.write(piece.values);
      add(index, piece, {targets, 0}, job_.task.loss(loss_, output, upload(device, targets)).item());
    });
  }
}

Evaluation Evaluator::run() {
  const std::unique_ptr<Scorer> scorer = job_.task.scorer(job_.head, batcher_.dataset());
  std::array<double, 2> loss_and_weight{};
  const auto add = [&](int64_t index, const Piece& output, const Row& targets, double loss) {
    const double weight = scorer->add(index, output, targets);
    loss_and_weight = {loss_and_weight[0] + loss * weight, loss_and_weight[1] + weight};
  };
  tiler_ ? run_images(*tiler_, add) : run_batches(add);
  processes_->sum(loss_and_weight);
  Evaluation scores = scorer->finish(*processes_);
  scores.loss = loss_and_weight[1] > 0 ? loss_and_weight[0] / loss_and_weight[1] : 0;
  scores.task = job_.task.name();
  return scores;
}

}  // namespace tarn
