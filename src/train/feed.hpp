#pragma once

#include "train/batcher.hpp"

namespace tarn {

/// The tensors that carry batches of one size to the device, and the operations that augment them there.
class Feed {
 public:
  Feed(Network& network, const Batcher& batcher, const Loss& loss, int64_t rows, const Augmentation& augmentation = {});

  void write(const Batch& batch) const;

  /// For recording: the network's input, and the loss of its output.
  Tensor input() const;
  LossResult loss(const Tensor& output) const;

 private:
  struct Side {
    Tensor values;
    Tensor target;
    /// No tensor unless augmentation moves cells.
    Tensor changes{};
  };

  const Loss& loss_;
  Shape data_shape_;
  Shape input_shape_;
  std::vector<Side> sides_;
  Tensor fill_;
  Tensor mix_;
};

}  // namespace tarn
