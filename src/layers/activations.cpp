#include <numbers>

#include "tarn/layers.hpp"
#include "tensor/fail.hpp"

namespace tarn {
namespace {

/// Saves `tensor` and returns it. Saving the output, where the gradient follows from it, frees the input.
Tensor saving(Frame& frame, Tensor tensor) {
  frame.save({tensor});
  return tensor;
}

Expr normal_distribution(const Expr& x) { return erf(x * (1 / std::numbers::sqrt2)) * 0.5 + 0.5; }

Expr normal_density(const Expr& x) { return exp(x * x * -0.5) * (std::numbers::inv_sqrtpi / std::numbers::sqrt2); }

Expr clamped(const Expr& x, double low, double high) { return minimum(maximum(x, low), high); }

/// `grad` strictly between the bounds, and zero elsewhere.
Expr clamped_grad(const Expr& grad, const Expr& x, double low, double high) {
  return where((x > low) * (x < high), grad, 0);
}

Expr hard_sigmoid(const Expr& x) { return clamped(x + 3, 0, 6) / 6; }

}  // namespace

Tensor Identity::on_forward(const Tensor& x, Frame& /*frame*/) { return x; }

Tensor Identity::on_backward(const Tensor& grad, const Frame& /*frame*/) { return grad; }

Tensor Relu::on_forward(const Tensor& x, Frame& frame) { return saving(frame, ops::map(rectify(x))); }

Tensor Relu::on_backward(const Tensor& grad, const Frame& frame) { return ops::map(rectify_grad(grad, frame.saved())); }

void LeakyReluOptions::declare(Schema& schema) { schema.add("negative_slope", negative_slope, "The slope below zero"); }

Tensor LeakyRelu::on_forward(const Tensor& x, Frame& frame) {
  Tensor y = ops::map(rectify(x, options().negative_slope));
  frame.save({options().negative_slope < 0 ? x : y});  // a negative slope loses the sign
  return y;
}

Tensor LeakyRelu::on_backward(const Tensor& grad, const Frame& frame) {
  return ops::map(rectify_grad(grad, frame.saved(), options().negative_slope));
}

Tensor Sigmoid::on_forward(const Tensor& x, Frame& frame) { return saving(frame, ops::map(sigmoid(x))); }

Tensor Sigmoid::on_backward(const Tensor& grad, const Frame& frame) {
  const Tensor& y = frame.saved();
  return ops::map(grad * y * (1 - y));
}

Tensor Tanh::on_forward(const Tensor& x, Frame& frame) { return saving(frame, ops::map(tanh(x))); }

Tensor Tanh::on_backward(const Tensor& grad, const Frame& frame) {
  const Tensor& y = frame.saved();
  return ops::map(grad * (1 - y * y));
}

Tensor Gelu::on_forward(const Tensor& x, Frame& frame) { return ops::map(saving(frame, x) * normal_distribution(x)); }

Tensor Gelu::on_backward(const Tensor& grad, const Frame& frame) {
  const Tensor& x = frame.saved();
  return ops::map(grad * (x * normal_density(x) + normal_distribution(x)));
}

Tensor Silu::on_forward(const Tensor& x, Frame& frame) { return ops::map(saving(frame, x) * sigmoid(x)); }

Tensor Silu::on_backward(const Tensor& grad, const Frame& frame) {
  const Tensor& x = frame.saved();
  const Expr gate = sigmoid(x);
  return ops::map(grad * gate * (x * (1 - gate) + 1));
}

void HardtanhOptions::declare(Schema& schema) {
  schema.add("min_val", min_val, "The lower bound");
  schema.add("max_val", max_val, "The upper bound");
}

Tensor Hardtanh::on_forward(const Tensor& x, Frame& frame) {
  const auto [low, high] = options();
  if (low >= high) fail("min_val = {} must be below max_val = {}", low, high);
  return saving(frame, ops::map(clamped(x, low, high)));
}

Tensor Hardtanh::on_backward(const Tensor& grad, const Frame& frame) {
  return ops::map(clamped_grad(grad, frame.saved(), options().min_val, options().max_val));
}

Tensor Relu6::on_forward(const Tensor& x, Frame& frame) { return saving(frame, ops::map(clamped(x, 0, 6))); }

Tensor Relu6::on_backward(const Tensor& grad, const Frame& frame) {
  return ops::map(clamped_grad(grad, frame.saved(), 0, 6));
}

Tensor Hardsigmoid::on_forward(const Tensor& x, Frame& frame) { return ops::map(hard_sigmoid(saving(frame, x))); }

Tensor Hardsigmoid::on_backward(const Tensor& grad, const Frame& frame) {
  return ops::map(clamped_grad(grad / 6, frame.saved(), -3, 3));
}

Tensor Hardswish::on_forward(const Tensor& x, Frame& frame) { return ops::map(saving(frame, x) * hard_sigmoid(x)); }

Tensor Hardswish::on_backward(const Tensor& grad, const Frame& frame) {
  const Tensor& x = frame.saved();
  return ops::map(where(x > -3, where(x < 3, grad * (x / 3 + 0.5), grad), 0));
}

Tensor Softmax::on_forward(const Tensor& x, Frame& frame) { return saving(frame, ops::softmax(x)); }

Tensor Softmax::on_backward(const Tensor& grad, const Frame& frame) { return ops::softmax_grad(grad, frame.saved()); }

}  // namespace tarn
