#pragma once

#include "train/batcher.hpp"

namespace tarn {

/// The tensors that carry batches of one size to the device, and the operations that augment them there.
class Feed {
 public:
  Feed(const Batcher& batcher, const Device& device, int64_t rows);

  /// Completes the batch first, if features are cached.
  void write(Batch& batch) const;

  /// For recording: the model's outputs, and the task's loss of those that it reads.
  Tensors outputs() const;
  Tensor loss(const Loss& configured, const Tensors& outputs) const;
  /// The input with the targets, for a program's own code. Throws under mixup.
  NamedTensors batch() const;

 private:
  Tensor input() const;

  const Job& job_;
  FeatureCache* features_;
  Shape data_shape_;
  Shape input_shape_;
  std::vector<NamedTensors> sides_;
  /// No tensor unless the device moves pixels.
  Tensor fill_;
  Tensor mix_;
};

NamedTensors upload(const Device& device, const NamedArrays& batch);

}  // namespace tarn
