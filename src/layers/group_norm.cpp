// Sums run over each channel's cells first, which suits the channels-last memory, and then over the few channels of a
// group. So no pass transposes the input.

#include "tarn/layers.hpp"
#include "tensor/fail.hpp"

namespace tarn {
namespace {

Window whole(const Shape& shape) { return pooling_window({.output_size = 1}, shape); }

/// The mean of each sample's channel, as `[N, C, 1, ...]`.
Tensor cell_means(const Tensor& x) { return x.shape().rank() == 2 ? x : ops::avg_pool(x, whole(x.shape())); }

/// Replaces each value of `[N, C, 1, ...]` with the mean of its group.
Tensor group_means(const Tensor& values, int64_t groups) {
  const Shape grouped{values.shape().batch(), groups, values.shape().channels() / groups};
  const Tensor means = ops::avg_pool(ops::reshape(values, grouped), whole(grouped));
  return ops::reshape(ops::avg_pool_grad(means, whole(grouped), {.fixed = 1}), values.shape());
}

}  // namespace

void GroupNormOptions::declare(Schema& schema) {
  schema.add("num_groups", num_groups, "Must divide the channels").required().at_least(1);
  schema.add("eps", eps, "Added to the variance").above(0);
  schema.add("affine", affine, "Whether to learn a weight and a bias for each channel");
}

void GroupNorm::on_build(const Shapes& inputs) {
  const int64_t channels = inputs.front().channels();
  if (!options().affine) return;
  weight_ = &add_parameter("weight", {channels}, 1);
  bias_ = &add_parameter("bias", {channels}, 0);
}

Tensor GroupNorm::on_forward(const Tensor& x, Frame& frame) {
  const auto [groups, eps, affine] = options();
  if (x.shape().channels() % groups != 0) {
    fail("num_groups = {} must divide the {} input channels", groups, x.shape().channels());
  }
  const Tensor mean = group_means(cell_means(x), groups);
  // A second pass, since the mean of the squares cancels when the mean is large.
  const Expr centered = x - mean;
  const Tensor scale = ops::map(1 / sqrt(group_means(cell_means(ops::map(centered * centered)), groups) + eps));
  frame.save({x, mean, scale});
  return ops::map(affine ? centered * scale * weight_->value + bias_->value : centered * scale);
}

Tensor GroupNorm::on_backward(const Tensor& grad, const Frame& frame) {
  const Tensor& scale = frame.saved(2);
  const Expr normalized = (frame.saved(0) - frame.saved(1)) * scale;
  const Tensor grad_means = cell_means(grad);
  const Tensor product_means = cell_means(ops::map(grad * normalized));
  if (options().affine) {
    const auto cells = static_cast<double>(grad.shape().cells());
    const Tensors sums = ops::channel_sums({product_means * cells, grad_means * cells});
    weight_->accumulate(sums[0]);
    bias_->accumulate(sums[1]);
  }
  const Expr weight = options().affine ? Expr(weight_->value) : Expr(1);
  const Tensor through_mean = group_means(ops::map(grad_means * weight), options().num_groups);
  const Tensor through_variance = group_means(ops::map(product_means * weight), options().num_groups);
  return ops::map((grad * weight - through_mean - normalized * through_variance) * scale);
}

}  // namespace tarn
