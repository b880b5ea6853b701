#pragma once

#include "tarn/layers.hpp"

namespace tarn {

/// The options of MaxPool; see WindowOptions.
struct PoolOptions {
  PerAxis kernel_size{};
  PerAxis stride{};
  Padding padding{};
  PerAxis dilation = 1;
  bool ceil_mode = false;
  PerAxis output_size{};

  void declare(Schema& schema);
};

/// The largest value of each window. In training it pushes the argmax mask, and neither its input nor its output.
class MaxPool : public LayerWith<MaxPool, PoolOptions> {
 public:
  static constexpr const char* kType = "max_pool";
  using LayerWith::LayerWith;

  /// The mask on top of the stack.
  const Tensor& mask() const { return top_frame().saved(); }

 private:
  Tensors on_forward_all(const Tensors& inputs, Frame& frame) override;
  Tensor on_backward(const Tensor& grad, const Frame& frame) override;
};

struct AvgPoolOptions {
  PerAxis kernel_size{};
  PerAxis stride{};
  Padding padding{};
  PerAxis dilation = 1;
  bool ceil_mode = false;
  PerAxis output_size{};
  bool count_include_pad = true;
  std::optional<int64_t> divisor_override{};

  void declare(Schema& schema);
};

/// The average of each window.
class AvgPool : public LayerWith<AvgPool, AvgPoolOptions> {
 public:
  static constexpr const char* kType = "avg_pool";
  using LayerWith::LayerWith;

 private:
  Tensor on_forward(const Tensor& x, Frame& frame) override;
  Tensor on_backward(const Tensor& grad, const Frame& frame) override;
  ops::Divisor divisor() const;
};

/// The winners of a mask as int64 positions in the input plane, as PyTorch counts them.
Array mask_indices(const Tensor& mask);

}  // namespace tarn
