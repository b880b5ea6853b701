#include "tarn/layers.hpp"
#include "tensor/fail.hpp"

namespace tarn {
namespace {

Expr hard_sigmoid(const Expr& x) { return ops::clamp(x + 3, 0, 6) / 6; }

}  // namespace

Tensor Identity::on_forward(const Tensor& x, Frame& /*frame*/) { return x; }

Tensor Relu::on_forward(const Tensor& x, Frame& /*frame*/) { return ops::map(rectify(x)); }

void LeakyReluOptions::declare(Schema& schema) { schema.add("negative_slope", negative_slope, "The slope below zero"); }

Tensor LeakyRelu::on_forward(const Tensor& x, Frame& /*frame*/) {
  return ops::map(rectify(x, options().negative_slope));
}

void PReluOptions::declare(Schema& schema) {
  schema.add("num_parameters", num_parameters, "1, or the number of channels for a slope each").at_least(1);
  schema.add("init", init, "The first value of the slope");
}

void PRelu::on_build(const Shapes& inputs) {
  const int64_t count = options().num_parameters;
  if (count != 1 && count != inputs.front().channels())
    fail("num_parameters = {} must be 1 or the {} input channels", count, inputs.front().channels());
  weight_ = add_parameter("weight", {count}, options().init).value;
}

Tensor PRelu::on_forward(const Tensor& x, Frame& /*frame*/) { return ops::map(where(x > 0, x, x * weight_)); }

void EluOptions::declare(Schema& schema) { schema.add("alpha", alpha, "How far below zero the output can go"); }

Tensor Elu::on_forward(const Tensor& x, Frame& /*frame*/) {
  return ops::map(where(x > 0, x, (exp(minimum(x, 0)) - 1) * options().alpha));
}

Tensor Sigmoid::on_forward(const Tensor& x, Frame& /*frame*/) { return ops::map(sigmoid(x)); }

Tensor Tanh::on_forward(const Tensor& x, Frame& /*frame*/) { return ops::map(tanh(x)); }

Tensor Gelu::on_forward(const Tensor& x, Frame& /*frame*/) { return ops::map(ops::gelu(x)); }

Tensor Silu::on_forward(const Tensor& x, Frame& /*frame*/) { return ops::map(ops::silu(x)); }

Tensor Mish::on_forward(const Tensor& x, Frame& /*frame*/) { return ops::map(x * tanh(ops::softplus(x))); }

Tensor Softplus::on_forward(const Tensor& x, Frame& /*frame*/) { return ops::map(ops::softplus(x)); }

void HardtanhOptions::declare(Schema& schema) {
  schema.add("min_val", min_val, "The lower bound");
  schema.add("max_val", max_val, "The upper bound");
}

Tensor Hardtanh::on_forward(const Tensor& x, Frame& /*frame*/) {
  const auto [low, high] = options();
  if (low >= high) fail("min_val = {} must be below max_val = {}", low, high);
  return ops::map(ops::clamp(x, low, high));
}

Tensor Relu6::on_forward(const Tensor& x, Frame& /*frame*/) { return ops::map(ops::clamp(x, 0, 6)); }

Tensor Hardsigmoid::on_forward(const Tensor& x, Frame& /*frame*/) { return ops::map(hard_sigmoid(x)); }

Tensor Hardswish::on_forward(const Tensor& x, Frame& /*frame*/) { return ops::map(x * hard_sigmoid(x)); }

Tensor Softmax::on_forward(const Tensor& x, Frame& /*frame*/) { return ops::softmax(x); }

Tensor LogSoftmax::on_forward(const Tensor& x, Frame& /*frame*/) { return ops::log_softmax(x); }

}  // namespace tarn
