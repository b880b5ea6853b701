#include "train/evaluator.hpp"

#include <algorithm>
#include <numeric>

#include "data/images/pixels.hpp"
#include "layers/layer_call.hpp"
#include "tensor/fail.hpp"
#include "tensor/numbers.hpp"
#include "train/prefetcher.hpp"

namespace tarn {
namespace {

/// It depends on the model alone, so that a model scores the same whatever it was trained with.
int64_t test_batch_size(const Job& job) {
  int64_t widest = job.spec.input.elements();
  for (const Layer* layer : job.network.descendants())
    widest = std::max(widest, layer->output_shape().sample().elements());
  return std::clamp<int64_t>((1 << 25) / widest, 1, 128);
}

}  // namespace

Evaluator::Evaluator(const Job& job, const Dataset& dataset, const Loss& loss, std::shared_ptr<ProcessGroup> processes,
                     const FeatureRoom& room, BatchLoss own_loss)
    : job_(job),
      loss_(loss),
      own_loss_(is_scored(job.spec.type) ? nullptr : std::move(own_loss)),
      processes_(std::move(processes)),
      batcher_(job, dataset, {}, room),
      batch_size_(test_batch_size(job)) {
  // Planning now shows a fault before any training.
  if (job.spec.type.sizing == Sizing::Crop) {
    tiler_.emplace(job).prepare(job.example(dataset, 0).input()->size());
  } else {
    plan_for(std::min(batch_size_, dataset.size()));
  }
}

Evaluator::Plan& Evaluator::plan_for(int64_t rows) {
  if (const auto known = plans_.find(rows); known != plans_.end()) return known->second;
  Feed feed(batcher_, job_.network.device(), rows);
  Step step(job_.network.device(), [&] {
    const TrainingScope restores_modes(job_.network);  // a loss of the program's own may switch them
    const ScopedValue testing(LayerCall::is_testing, true);
    if (own_loss_) return Tensors{own_loss_(feed.batch())};
    const Tensors outputs = feed.outputs();
    Tensors results = is_scored(job_.spec.type) ? job_.for_task(outputs).tensors() : Tensors();
    results.insert(results.begin(), feed.loss(loss_, outputs));
    return results;
  });
  // The counters of random numbers are put back afterwards.
  if (own_loss_ && std::ranges::any_of(step.state(), is_floating, &Tensor::dtype))
    fail(
        "the loss changes a tensor, so testing would learn from the test set. Change it only if a module is "
        "training().");
  return plans_.emplace(rows, Plan{std::move(feed), std::move(step)}).first->second;
}

void Evaluator::run_batches(const Add& add) {
  const int64_t samples = batcher_.size();
  const Shard share = Shard::of(processes_, ceil_div(samples, batch_size_));
  const auto rows_of = [&](int64_t number) { return std::min(batch_size_, samples - number * batch_size_); };
  const auto load = [&](int64_t number, Batch& batch) {
    std::vector<int32_t> indices(to_size(rows_of(number)));
    std::iota(indices.begin(), indices.end(), static_cast<int32_t>(number * batch_size_));
    batcher_.gather(indices, std::nullopt, batch.sides.front());
  };
  Prefetcher batches(load, share.first, share.first + share.count, batch_size_ * job_.spec.input.elements());
  const SpatialSize frame = spatial_size(job_.spec.input);
  std::vector<std::pair<Tensor, Array>> counters;
  for (int64_t number = share.first; number < share.first + share.count; ++number) {
    Batch& batch = batches.next();
    auto& [feed, step] = plan_for(rows_of(number));
    for (const Tensor& counter : step.state()) counters.emplace_back(counter, counter.read());
    feed.write(batch);
    step.run();
    const double loss = step.outputs().front().item();
    std::vector<Array> outputs;
    for (const Tensor& output : std::span(step.outputs()).subspan(1)) outputs.push_back(output.read(DType::Float32));
    for (int64_t row = 0, index = number * batch_size_; row < rows_of(number); ++row, ++index) {
      const Example wanted = job_.example(batcher_.dataset(), index);
      Tile tile{{}, {{}, frame, wanted.input() != nullptr ? wanted.input()->size() : frame}};
      for (size_t i = 0; i < outputs.size(); ++i)
        add_output(tile, job_.spec.type.outputs[i], outputs[i].row(row), frame);
      add(index, wanted, tile, loss);
    }
  }
  for (auto saved = counters.rbegin(); saved != counters.rend(); ++saved) saved->first.write(saved->second);
}

void Evaluator::run_images(Tiler& tiler, const Add& add) {
  const Dataset& dataset = batcher_.dataset();
  const Device& device = job_.network.device();
  const Shard share = Shard::of(processes_, dataset.size());
  for (int64_t index = share.first; index < share.first + share.count; ++index) {
    const Example whole = with_noise(job_.example(dataset, index), to_size(index));
    tiler.run(*whole.input(), [&](const Tile& tile) {
      const Example wanted = warped_targets(whole, {tile.region.whole, tile.region.size, tile.region.corner});
      NamedArrays targets;
      at_sample(dataset, index, [&] {
        job_.task->encode(wanted, {targets, 0, tile.outputs.at(job_.spec.type.outputs[0]).shape()});
      });
      NamedTensors outputs;
      for (const std::string& name : job_.spec.type.outputs) {
        const Array& output = tile.outputs.at(name);
        outputs.add(name, Tensor::empty(device, output.shape().batched(1)));
        outputs[name].write(output.values<float>());
      }
      add(index, wanted, tile, job_.task->loss(loss_, outputs, upload(device, targets)).item());
    });
  }
}

Evaluation Evaluator::run() {
  const std::unique_ptr<Meter> meter = job_.task->meter(batcher_.dataset());
  std::array<double, 2> loss_and_weight{};
  const auto add = [&](int64_t index, const Example& wanted, const Tile& tile, double loss) {
    const double weight = meter->add(index, wanted, tile);
    loss_and_weight = {loss_and_weight[0] + loss * weight, loss_and_weight[1] + weight};
  };
  tiler_ ? run_images(*tiler_, add) : run_batches(add);
  processes_->sum(loss_and_weight);
  Evaluation scores = meter->finish(*processes_);
  scores.loss = loss_and_weight[1] > 0 ? loss_and_weight[0] / loss_and_weight[1] : 0;
  scores.task = job_.spec.type.name;
  for (int64_t label = 0; label < job_.classes.count; ++label) scores.class_names.push_back(job_.classes.name(label));
  return scores;
}

Evaluation evaluate(Layer& network, const Data& data, const LossOptions& loss, const ModelInfo& info) {
  if (!network.is_built()) fail("call build() before evaluate()");
  if (data.test == nullptr) fail("there is no test set");
  const Loss function(network.device(), loss);
  const Job job(network, loss, data, *data.test, info);
  return Evaluator(job, *data.test, function, single_process()).run();
}

Evaluation evaluate(Layer& network, const Dataset& dataset, const Normalization& normalization,
                    const LossOptions& loss) {
  const std::shared_ptr<const Dataset> unowned(std::shared_ptr<void>(), &dataset);
  return evaluate(network, {.test = unowned, .normalization = normalization}, loss);
}

}  // namespace tarn
