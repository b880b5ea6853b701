#pragma once

#include "train/batcher.hpp"

namespace tarn {

/// The tensors that carry batches of one size to the device, and the operations that augment them there.
class Feed {
 public:
  Feed(const Batcher& batcher, const Device& device, int64_t rows);

  /// Completes the batch first, if features are kept.
  void write(Batch& batch) const;

  /// For recording: the network's input, and the loss of its output.
  Tensor input() const;
  Tensor loss(const Loss& configured, const Tensor& output) const;
  /// That input with the targets, for a program's own code. Throws under mixup.
  NamedTensors batch() const;

 private:
  const Task& task_;
  KeptFeatures* features_;
  Shape data_shape_;
  Shape input_shape_;
  std::vector<NamedTensors> sides_;
  /// No tensor unless the device moves cells.
  Tensor fill_;
  Tensor mix_;
};

NamedTensors upload(const Device& device, const NamedArrays& batch);

}  // namespace tarn
