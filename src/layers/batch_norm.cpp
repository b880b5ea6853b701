#include <algorithm>

#include "tarn/layers.hpp"

namespace tarn {

void BatchNormOptions::declare(Schema& schema) {
  schema.add("eps", eps, "Added to the variance").above(0);
  schema.add("momentum", momentum, "The weight of a batch in the running statistics").at_least(0).at_most(1);
}

void BatchNorm::on_build(const Shapes& inputs) {
  const Shape channels{inputs.front().channels()};
  weight_ = &add_parameter("weight", channels, 1);
  bias_ = &add_parameter("bias", channels, 0);
  running_mean_ = &add_parameter("running_mean", channels, 0, Parameter::Role::Statistic);
  running_var_ = add_parameter("running_var", channels, 1, Parameter::Role::Statistic).value;
  batches_tracked_ = add_parameter("num_batches_tracked", {}, 0, Parameter::Role::Statistic, DType::Int64).value;
}

Tensor BatchNorm::on_forward(const Tensor& x, Frame& frame) {
  const auto [eps, momentum] = options();
  const Tensor& running_mean = running_mean_->value;
  if (!frame.training() || running_mean_->frozen) {
    const Expr scale = weight_->value / sqrt(running_var_ + eps);
    const Tensors affine = ops::map_all({scale, bias_->value - running_mean * scale});
    frame.save({x, affine[0]});
    return ops::map(x * affine[0] + affine[1]);
  }
  const auto [y, mean, variance] = ops::batch_norm(x, weight_->value, bias_->value, eps);
  const auto count = static_cast<double>(ops::batch_norm_count(x));
  const double unbiased = count / std::max(count - 1, 1.0);
  ops::assign({{running_mean, running_mean * (1 - momentum) + mean * momentum},
               {running_var_, running_var_ * (1 - momentum) + variance * (momentum * unbiased)}});
  ops::increment(batches_tracked_);
  frame.save({x, mean, variance});
  return y;
}

Tensor BatchNorm::on_backward(const Tensor& grad, const Frame& frame) {
  if (running_mean_->frozen) {
    const Expr normalized = (frame.saved(0) - running_mean_->value) / sqrt(running_var_ + options().eps);
    if (!weight_->frozen) weight_->accumulate(ops::channel_sums({grad * normalized}).front());
    if (!bias_->frozen) bias_->accumulate(ops::channel_sums({grad}).front());
    return ops::map(grad * frame.saved(1));
  }
  const auto grads =
      ops::batch_norm_grad(grad, frame.saved(0), weight_->value, frame.saved(1), frame.saved(2), options().eps);
  weight_->accumulate(grads.weight);
  bias_->accumulate(grads.bias);
  return grads.input;
}

}  // namespace tarn
