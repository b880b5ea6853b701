#include <algorithm>
#include <tuple>

#include "graph/composite_ops.hpp"
#include "graph/operation.hpp"
#include "layers/spatial.hpp"

namespace tarn {
namespace {

/// Replaces each value of `[N, C, 1, ...]` with the mean of its group of channels.
Tensor group_means(const Tensor& values, int64_t groups) {
  const Shape grouped{values.shape().batch(), groups, values.shape().channels() / groups};
  return ops::reshape(ops::expand(ops::mean(ops::reshape(values, grouped), {2}), grouped), values.shape());
}

void declare_eps(double& eps, Schema& schema) { schema.add("eps", eps, "Added to the variance").above(0); }

Option& declare_affine(bool& affine, Schema& schema) {
  return schema.add("affine", affine, "Whether to learn a weight and a bias for each channel");
}

}  // namespace

void BatchNormOptions::declare(Schema& schema) {
  declare_eps(eps, schema);
  schema.add("momentum", momentum, "The weight of a batch in the running statistics").at_least(0).at_most(1);
  declare_affine(affine, schema);
}

void BatchNorm::on_build(const Shapes& inputs) {
  const Shape channels{inputs.front().channels()};
  std::tie(weight_, bias_) = options().affine
                                 ? add_weight_and_bias(channels[0])
                                 : std::pair(Tensor::full(device(), channels, 1), Tensor::full(device(), channels, 0));
  running_mean_ = &add_parameter("running_mean", channels, 0, Parameter::Role::Statistic);
  running_var_ = add_parameter("running_var", channels, 1, Parameter::Role::Statistic).value;
  batches_tracked_ = add_parameter("num_batches_tracked", {}, 0, Parameter::Role::Statistic, DType::Int64).value;
}

Tensor BatchNorm::on_forward(const Tensor& x, Frame& frame) {
  const double momentum = options().momentum;
  const Tensor& running_mean = running_mean_->value;
  if (running_mean_->frozen || !frame.training()) {
    const Expr scale = weight_ / sqrt(running_var_ + options().eps);
    const Tensors affine = ops::map_all({scale, bias_ - running_mean * scale});
    return ops::map(x * affine[0] + affine[1]);
  }
  const auto [y, mean, variance] = ops::batch_norm(x, weight_, bias_, options().eps);
  const auto count = static_cast<double>(ops::batch_norm_count(x));
  const double unbiased = count / std::max(count - 1, 1.0);
  ops::assign({{running_mean, running_mean * (1 - momentum) + mean * momentum},
               {running_var_, running_var_ * (1 - momentum) + variance * (momentum * unbiased)}});
  ops::increment(batches_tracked_);
  return y;
}

void GroupNormOptions::declare(Schema& schema) {
  schema.add("num_groups", num_groups, "Must divide the channels").required().at_least(1);
  declare_eps(eps, schema);
  declare_affine(affine, schema);
}

void GroupNorm::on_build(const Shapes& inputs) {
  if (options().affine) std::tie(weight_, bias_) = add_weight_and_bias(inputs.front().channels());
}

// Sums run over each channel's positions first, which suits the memory, and then over the few channels of a group.
Tensor GroupNorm::on_forward(const Tensor& x, Frame& /*frame*/) {
  const int64_t groups = options().num_groups;
  if (x.shape().channels() % groups != 0)
    fail("num_groups = {} must divide the {} input channels", groups, x.shape().channels());
  const auto [means, variances] = ops::moments(x, ops::cell_axes(x));
  const Tensor mean = group_means(means, groups);
  const Tensor variance = group_means(ops::map(variances + (means - mean) * (means - mean)), groups);
  return ops::standardize(x, {mean, variance}, options().eps, weight_, bias_);
}

void InstanceNormOptions::declare(Schema& schema) {
  declare_eps(eps, schema);
  declare_affine(affine, schema);
}

void InstanceNorm::on_build(const Shapes& inputs) {
  if (options().affine) std::tie(weight_, bias_) = add_weight_and_bias(inputs.front().channels());
}

Tensor InstanceNorm::on_forward(const Tensor& x, Frame& /*frame*/) {
  return ops::standardize(x, ops::moments(x, spatial_axes(x)), options().eps, weight_, bias_);
}

void LayerNormOptions::declare(Schema& schema) {
  declare_eps(eps, schema);
  declare_affine(affine, schema);
}

void LayerNorm::on_build(const Shapes& inputs) {
  if (options().affine) std::tie(weight_, bias_) = add_weight_and_bias(inputs.front().channels());
}

Tensor LayerNorm::on_forward(const Tensor& x, Frame& /*frame*/) {
  return ops::layer_norm(x, weight_, bias_, options().eps);
}

void LrnOptions::declare(Schema& schema) {
  schema.add("size", size, "How many channels the mean takes; missing ones count as zero").required().at_least(1);
  schema.add("alpha", alpha, "The factor of the mean").at_least(0);
  schema.add("beta", beta, "The exponent");
  schema.add("k", k, "Added before the exponent applies").above(0);
}

// The channels become the rows of one plane, where pooling reaches them. As in PyTorch, an even size reaches one
// further back than forward.
Tensor Lrn::on_forward(const Tensor& x, Frame& /*frame*/) {
  const auto [size, alpha, beta, k] = options();
  const Shape plane{x.shape().batch(), 1, x.shape().channels(), x.shape().positions()};
  const Window neighbours =
      pooling_window({.kernel_size = {size, 1}, .stride = 1, .padding = {{size / 2, (size - 1) / 2}, 0}}, plane);
  const Tensor means = ops::reshape(ops::avg_pool(ops::reshape(ops::map(x * x), plane), neighbours), x.shape());
  return ops::map(x * pow(means * alpha + k, -beta));
}

}  // namespace tarn
