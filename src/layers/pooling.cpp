#include "tarn/pooling_layers.hpp"
#include "tensor/fail.hpp"
#include "tensor/numbers.hpp"

namespace tarn {
namespace {

template <class Options>
void declare_window(Options& options, Schema& schema) {
  schema.add("kernel_size", options.kernel_size, "One number, or one per axis").at_least(1);
  schema.add("stride", options.stride, "The step between windows; by default the kernel size").at_least(1);
  schema.add("padding", options.padding, R"(A number, one entry per axis, "valid" or "same"; negative crops)");
  schema.add("dilation", options.dilation, "The step between a window's cells").at_least(1);
  schema.add("ceil_mode", options.ceil_mode, "Round the output size up");
  schema.add("output_size", options.output_size, "Adaptive windows in place of the above; 1 is global").at_least(1);
}

template <class Options>
Window window_for(const Options& options, const Frame& frame) {
  return pooling_window(
      {options.kernel_size, options.stride, options.padding, options.dilation, options.ceil_mode, options.output_size},
      frame.input_shapes().front());
}

}  // namespace

void PoolOptions::declare(Schema& schema) { declare_window(*this, schema); }

Tensors MaxPool::on_forward_all(const Tensors& inputs, Frame& frame) {
  if (inputs.size() != 1) fail("takes one input, got {}", inputs.size());
  const bool with_mask = frame.training() || frame.outputs_wanted() > 1;
  const auto [y, mask] = ops::max_pool(inputs.front(), window_for(options(), frame), with_mask);
  frame.save({mask});
  return {y, mask};
}

Tensor MaxPool::on_backward(const Tensor& grad, const Frame& frame) { return ops::max_pool_grad(grad, frame.saved()); }

void AvgPoolOptions::declare(Schema& schema) {
  declare_window(*this, schema);
  schema.add("count_include_pad", count_include_pad, "Whether the divisor counts the padding");
  schema.add("divisor_override", divisor_override, "A fixed divisor").at_least(1);
}

ops::Divisor AvgPool::divisor() const { return {options().count_include_pad, options().divisor_override.value_or(0)}; }

Tensor AvgPool::on_forward(const Tensor& x, Frame& frame) {
  return ops::avg_pool(x, window_for(options(), frame), divisor());
}

Tensor AvgPool::on_backward(const Tensor& grad, const Frame& frame) {
  return ops::avg_pool_grad(grad, window_for(options(), frame), divisor());
}

Array mask_indices(const Tensor& mask) {
  if (mask.window() == nullptr) fail("expected the mask of a pooling");
  std::vector<int64_t> indices = mask.to_vector<int64_t>();
  for (int64_t i = 0; i < std::ssize(indices); ++i) {
    indices[to_size(i)] = mask.window()->input_cell(i % mask.shape().cells(), indices[to_size(i)]);
  }
  return {mask.shape(), indices};
}

}  // namespace tarn
