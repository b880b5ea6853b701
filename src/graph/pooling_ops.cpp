
#include "graph/shape_rules.hpp"

namespace tarn::ops {
namespace {

using op::PoolKind;

Shape input_like(const Tensor& tensor, const Window& window) {
  return window.input_shape(tensor.shape().batch(), tensor.shape().channels());
}

Shape output_like(const Tensor& tensor, const Window& window) {
  return window.output_shape(tensor.shape().batch(), tensor.shape().channels());
}

Pooled pool(const op::Pooling& pooling, const Tensors& inputs, bool with_mask) {
  const Tensor& x = inputs.front();
  const bool takes_narrow = pooling.kind != PoolKind::Stochastic && pooling.kind != PoolKind::StochasticMean;
  const DType dtype = takes_narrow && size_of(x.dtype()) <= 2 ? x.dtype() : DType::Float32;
  expect("the input", x, input_like(x, pooling.window), dtype);
  const Shape shape = output_like(x, pooling.window);
  if (!with_mask) return {emit_one(op::Pool{pooling}, inputs, shape, dtype), {}};
  const Tensors results = emit(op::Pool{pooling}, inputs, {{shape, dtype}, {shape, op::mask_type(pooling.window)}});
  return {results[0], results[1].as_mask_of(std::make_shared<Window>(pooling.window))};
}

const Window& window_of(const Tensor& mask) {
  if (mask.window() == nullptr) fail("expected the mask of a pooling");
  expect("the mask", mask, output_like(mask, *mask.window()), op::mask_type(*mask.window()));
  return *mask.window();
}

}  // namespace

Pooled max_pool(const Tensor& x, const Window& window, bool with_mask) {
  return pool({PoolKind::Max, window}, {x}, with_mask);
}

Tensor max_pool_grad(const Tensor& grad, const Tensor& mask) {
  const Window& window = window_of(mask);
  expect("the gradient", grad, mask.shape());
  return emit_one(op::PoolGrad{{PoolKind::Max, window}}, {grad, mask}, input_like(grad, window));
}

Tensor avg_pool(const Tensor& x, const Window& window, Divisor divisor) {
  return pool(average_pooling(window, divisor), {x}, false).values;
}

Tensor avg_pool_grad(const Tensor& grad, const Window& window, Divisor divisor) {
  expect("the gradient", grad, output_like(grad, window));
  return emit_one(op::PoolGrad{average_pooling(window, divisor)}, {grad}, input_like(grad, window));
}

Tensor lp_pool(const Tensor& x, const Window& window, double norm) {
  return pool(lp_pooling(window, norm), {x}, false).values;
}

Tensor lp_pool_grad(const Tensor& grad, const Tensor& x, const Tensor& y, const Window& window, double norm) {
  expect("the input", x, input_like(x, window));
  expect("the output", y, output_like(x, window));
  expect("the gradient", grad, y.shape());
  return emit_one(op::PoolGrad{lp_pooling(window, norm)}, {grad, x, y}, x.shape());
}

Pooled stochastic_pool(const Tensor& x, const Window& window, const Tensor& uniform) {
  expect("the random numbers", uniform, output_like(x, window));
  return pool({PoolKind::Stochastic, window}, {x, uniform}, true);
}

Tensor stochastic_pool_mean(const Tensor& x, const Window& window) {
  return pool({PoolKind::StochasticMean, window}, {x}, false).values;
}

Tensor max_unpool(const Tensor& x, const Tensor& mask) {
  const Window& window = window_of(mask);
  expect("the input, like the pool's output,", x, mask.shape());
  return emit_one(op::Unpool{window}, {x, mask}, input_like(x, window));
}

Tensor max_unpool_grad(const Tensor& grad, const Tensor& mask) {
  const Window& window = window_of(mask);
  expect("the gradient", grad, input_like(mask, window));
  return emit_one(op::UnpoolGrad{window}, {grad, mask}, mask.shape());
}

}  // namespace tarn::ops
