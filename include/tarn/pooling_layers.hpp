#pragma once

#include "tarn/layers.hpp"
#include "tarn/pooling.hpp"

namespace tarn {

/// The options of MaxPool and StochasticPool; see WindowOptions.
struct PoolOptions {
  PerAxis kernel_size{};
  PerAxis stride{};
  Padding padding{};
  PerAxis dilation = 1;
  bool ceil_mode = false;
  PerAxis output_size{};

  void declare(Schema& schema);
};

/// A pooling that picks one position of each window. For its gradient it pushes the mask of those winners, and neither
/// its input nor its output. The mask is also its second output.
template <class Self>
class PickingPool : public LayerWith<Self, PoolOptions> {
 public:
  using LayerWith<Self, PoolOptions>::LayerWith;

  /// A call that gives the mask too, for a MaxUnpool.
  ops::Pooled with_mask(const Tensor& x) {
    const Tensors results = this->call({x}, 2);
    return {results[0], results[1]};
  }
  /// The mask on top of the stack.
  const Tensor& mask() const { return this->top_frame().saved(); }
  /// Its winners as indices into the input.
  Array indices(IndexConvention convention = IndexConvention::PyTorch) const {
    return mask_indices(mask(), convention);
  }
};

/// The largest value of each window.
class MaxPool : public PickingPool<MaxPool> {
 public:
  static constexpr const char* kType = "max_pool";
  using PickingPool::PickingPool;

 private:
  Tensors on_forward_all(const Tensors& inputs, Frame& frame) override;
};

/// In training, a position of each window drawn in proportion to its value. In inference, the mean of that draw.
class StochasticPool : public PickingPool<StochasticPool> {
 public:
  static constexpr const char* kType = "stochastic_pool";
  using PickingPool::PickingPool;

 private:
  void on_build(const Shapes& inputs) override;
  Tensors on_forward_all(const Tensors& inputs, Frame& frame) override;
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
};

struct LpPoolOptions {
  PerAxis kernel_size{};
  PerAxis stride{};
  Padding padding{};
  PerAxis dilation = 1;
  bool ceil_mode = false;
  PerAxis output_size{};
  double norm_type = 2;

  void declare(Schema& schema);
};

/// The Lp norm of each window. In training it pushes its input.
class LpPool : public LayerWith<LpPool, LpPoolOptions> {
 public:
  static constexpr const char* kType = "lp_pool";
  using LayerWith::LayerWith;

 private:
  Tensor on_forward(const Tensor& x, Frame& frame) override;
};

struct MaxUnpoolOptions {
  std::string pool{};

  void declare(Schema& schema);
};

/// Puts each value where a max pooling found its winner, and zero elsewhere. In a network, `pool` names that pooling.
/// Elsewhere, give the mask as a second input: `unpool(x, mask)`.
class MaxUnpool : public LayerWith<MaxUnpool, MaxUnpoolOptions> {
 public:
  static constexpr const char* kType = "max_unpool";
  using LayerWith::LayerWith;

  std::vector<Port> extra_inputs() const override;

 private:
  Tensors on_forward_all(const Tensors& inputs, Frame& frame) override;
};

}  // namespace tarn
