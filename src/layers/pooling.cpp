#include "tarn/pooling_layers.hpp"
#include "tensor/fail.hpp"

namespace tarn {
namespace {

template <class Options>
void declare_window(Options& options, Schema& schema) {
  schema.add("kernel_size", options.kernel_size, "One number, or one per axis").at_least(1);
  schema.add("stride", options.stride, "The step between windows; by default the kernel size").at_least(1);
  schema.add("padding", options.padding, R"(A number, one entry per axis, "valid" or "same"; negative crops)");
  schema.add("dilation", options.dilation, "The step between a window's taps").at_least(1);
  schema.add("ceil_mode", options.ceil_mode, "Round the output size up");
  schema.add("output_size", options.output_size, "Adaptive windows in place of the above; 1 is global").at_least(1);
}

template <class Options>
Window window_for(const Options& options, const Frame& frame) {
  return pooling_window(
      {options.kernel_size, options.stride, options.padding, options.dilation, options.ceil_mode, options.output_size},
      frame.input_shapes().front());
}

const Tensor& only_input(const Tensors& inputs) {
  if (inputs.size() != 1) fail("takes one input, got {}", inputs.size());
  return inputs.front();
}

}  // namespace

void PoolOptions::declare(Schema& schema) { declare_window(*this, schema); }

Tensors MaxPool::on_forward_all(const Tensors& inputs, Frame& frame) {
  const bool with_mask = frame.keeps_gradients() || frame.outputs_wanted() > 1;
  const auto [y, mask] = ops::max_pool(only_input(inputs), window_for(options(), frame), with_mask);
  frame.save({mask});
  return {y, mask};
}

void StochasticPool::on_build(const Shapes& /*inputs*/) { add_random_state(); }

Tensors StochasticPool::on_forward_all(const Tensors& inputs, Frame& frame) {
  const Tensor& x = only_input(inputs);
  const Window window = window_for(options(), frame);
  if (!frame.training()) return {ops::stochastic_pool_mean(x, window)};
  const Tensor uniform = random_uniform(window.output_shape(x.shape().batch(), x.shape().channels()));
  const auto [y, mask] = ops::stochastic_pool(x, window, uniform);
  frame.save({mask});
  return {y, mask};
}

void AvgPoolOptions::declare(Schema& schema) {
  declare_window(*this, schema);
  schema.add("count_include_pad", count_include_pad, "Whether the divisor counts the padding");
  schema.add("divisor_override", divisor_override, "A fixed divisor").at_least(1);
}

Tensor AvgPool::on_forward(const Tensor& x, Frame& frame) {
  return ops::avg_pool(x, window_for(options(), frame),
                       {options().count_include_pad, options().divisor_override.value_or(0)});
}

void LpPoolOptions::declare(Schema& schema) {
  declare_window(*this, schema);
  schema.add("norm_type", norm_type, "The p of the norm, which is taken over absolute values").above(0);
}

Tensor LpPool::on_forward(const Tensor& x, Frame& frame) {
  return ops::lp_pool(x, window_for(options(), frame), options().norm_type);
}

void MaxUnpoolOptions::declare(Schema& schema) {
  schema.add("pool", pool, "The name of the max_pool whose mask and input shape it takes");
}

std::vector<Port> MaxUnpool::extra_inputs() const {
  return options().pool.empty() ? std::vector<Port>() : std::vector<Port>{{options().pool, 1}};
}

Tensors MaxUnpool::on_forward_all(const Tensors& inputs, Frame& /*frame*/) {
  if (inputs.size() != 2 || inputs.back().window() == nullptr) {
    fail("takes one input and a mask. Set pool to the name of an earlier max_pool.");
  }
  return {ops::max_unpool(inputs.front(), inputs.back())};
}

}  // namespace tarn
