#include "train/feed.hpp"

#include "graph/recorder.hpp"
#include "tensor/fail.hpp"
#include "train/batcher.hpp"

namespace tarn {

NamedTensors upload(const Device& device, const NamedArrays& batch) {
  NamedTensors tensors;
  for (const auto& [name, array] : batch) tensors.add(name, Tensor(device, array));
  return tensors;
}

Feed::Feed(const Batcher& batcher, const Device& device, int64_t rows)
    : job_(batcher.job()),
      features_(batcher.features()),
      data_shape_(batcher.dataset().sample_shape().batched(rows)),
      input_shape_(job_.spec.input.batched(rows)) {
  // This refuses a batch that is past a limit, before memory is spent on it.
  if (is_scored(job_.spec.type)) job_.network.build(input_shape_, device);
  if (batcher.on_device().mixup > 0) mix_ = Tensor::full(device, {}, 1);
  if (moves_pixels(batcher.on_device()))
    fill_ = Tensor(device, Array({data_shape_.channels()}, batcher.normalizer().zeros()));
  const NamedArrays blank = batcher.blank(rows);
  while (sides_.size() < (mix_ ? 2 : 1)) sides_.push_back(upload(device, blank));
}

void Feed::write(Batch& batch) const {
  if (features_ != nullptr) features_->complete(batch.sides.front());
  for (size_t i = 0; i < sides_.size(); ++i) {
    for (const auto& [name, tensor] : sides_[i]) {
      if (features_ == nullptr || name != "input") tensor.write(batch.sides.at(i).at(name));
    }
  }
  if (mix_) mix_.write<float>({&batch.mix, 1});
}

Tensor Feed::input() const {
  const SourceScope scope("input");
  const auto prepared = [&](const NamedTensors& side) {
    const Tensor& values = side.at("input");
    return ops::reshape(fill_ ? ops::augment(values, side.at("changes"), fill_, data_shape_) : values, input_shape_);
  };
  Tensor first = prepared(sides_.front());
  return mix_ ? ops::map(first * mix_ + prepared(sides_.back()) * (1 - mix_)) : first;
}

Tensors Feed::outputs() const {
  if (features_ == nullptr) return job_.forward(input(), {}, {});
  const Shape shape = features_->shape().batched(input_shape_.batch());
  return job_.forward(input(), {}, {&features_->last_layer(), ops::reshape(sides_.front().at("features"), shape)});
}

Tensor Feed::loss(const Loss& configured, const Tensors& outputs) const {
  const auto of_side = [&](const NamedTensors& side) {
    return job_.task->loss(configured, job_.for_task(outputs), side);
  };
  Tensor first = of_side(sides_.front());
  return mix_ ? ops::map(first * mix_ + of_side(sides_.back()) * (1 - mix_)) : first;
}

NamedTensors Feed::batch() const {
  if (mix_)
    fail("augment.mixup blends the losses of two targets, which only a loss of the output and the target allows");
  NamedTensors all{{"input", input()}};
  for (const auto& [name, tensor] : sides_.front()) {
    if (name != "input" && (name != "changes" || !fill_)) all.add(name, tensor);
  }
  return all;
}

}  // namespace tarn
