#include <cmath>

#include "tarn/layers.hpp"
#include "tensor/fail.hpp"

namespace tarn {

void LinearOptions::declare(Schema& schema) {
  schema.add("out_features", out_features, "The number of outputs").required().at_least(1);
  schema.add("bias", bias, "Whether to add a learned value to each output");
}

void Linear::on_build(const Shapes& inputs) {
  const Shape& input = inputs.front();
  if (input.rank() != 2)
    fail("expected a vector per sample, got {}. Add a flatten layer before it.", input.sample().str());
  const double bound = 1 / std::sqrt(input.channels());
  weight_ = &add_random_parameter("weight", {options().out_features, input.channels()}, bound);
  if (options().bias) bias_ = &add_random_parameter("bias", {options().out_features}, bound);
}

Tensor Linear::on_forward(const Tensor& x, Frame& frame) {
  frame.save({x});
  return ops::matmul(x, weight_->value, {.b = true}, bias_ != nullptr ? bias_->value : Tensor());
}

Tensor Linear::on_backward(const Tensor& grad, const Frame& frame) {
  weight_->accumulate(ops::matmul(grad, frame.saved(), {.a = true}));
  if (bias_ != nullptr) bias_->accumulate(ops::channel_sums({grad}).front());
  return ops::matmul(grad, weight_->value);
}

}  // namespace tarn
