#include "train/feed.hpp"

#include "graph/recorder.hpp"
#include "train/augmenter.hpp"
#include "train/step_parts.hpp"

namespace tarn {

Feed::Feed(Network& network, const Batcher& batcher, const Loss& loss, int64_t rows, const Augmentation& augmentation)
    : loss_(loss),
      data_shape_(batcher.dataset().sample_shape().batched(rows)),
      input_shape_(network.sample_shape().batched(rows)) {
  const Device& device = network.device();
  if (augmentation.mixup > 0) mix_ = Tensor::full(device, {}, 1);
  if (moves_cells(augmentation)) fill_ = Tensor(device, Array({data_shape_.channels()}, batcher.normalizer().zeros()));
  while (sides_.size() < (mix_ ? 2 : 1)) {
    sides_.push_back({make_input(network, input_shape_), make_target(network, loss, input_shape_)});
    if (fill_) sides_.back().changes = Tensor::full(device, {rows, ops::SampleChange::kNumbers}, 0, DType::Int32);
  }
}

void Feed::write(const Batch& batch) const {
  for (size_t i = 0; i < sides_.size(); ++i) {
    const auto& [values, target, changes] = sides_[i];
    const Samples& samples = batch.sides.at(i);
    values.write<float>(samples.values);
    samples.targets.empty() ? target.write<int32_t>(samples.labels) : target.write<float>(samples.targets);
    if (!changes) continue;
    changes.write<int32_t>({reinterpret_cast<const int32_t*>(samples.changes.data()),
                            samples.changes.size() * ops::SampleChange::kNumbers});
  }
  if (mix_) mix_.write<float>({&batch.mix, 1});
}

Tensor Feed::input() const {
  const SourceScope scope("input");
  const auto prepared = [&](const Side& side) {
    return ops::reshape(fill_ ? ops::augment(side.values, side.changes, fill_, data_shape_) : side.values,
                        input_shape_);
  };
  Tensor first = prepared(sides_.front());
  return mix_ ? ops::map(first * mix_ + prepared(sides_.back()) * (1 - mix_)) : first;
}

LossResult Feed::loss(const Tensor& output) const {
  LossResult first = loss_(output, sides_.front().target);
  if (!mix_) return first;
  const LossResult second = loss_(output, sides_.back().target);
  return {ops::map(first.value * mix_ + second.value * (1 - mix_)),
          ops::map(first.grad * mix_ + second.grad * (1 - mix_))};
}

}  // namespace tarn
