// Every operation that sums, over about a million terms of one sign. A plain float32 sum is a percent off there.

#include <fmt/core.h>

#include "devices/check/cases.hpp"

namespace tarn::check {
namespace {

Tensors long_poolings(Inputs& inputs, const Shape& shape) {
  const Tensor x = inputs.random(shape, Fill::Page);
  const Window whole = pooling_window({.output_size = 1}, shape);
  return {ops::avg_pool(x, whole), ops::lp_pool(x, whole, 2), ops::stochastic_pool_mean(x, whole)};
}

/// Each of the few input positions lies in very many windows.
Tensors long_pooling_grads(Inputs& inputs, int64_t channels) {
  const Tensor x = inputs.random({1, channels, 1, 2}, Fill::Page);
  const Window window = pooling_window({.output_size = {256, 256}}, x.shape());
  const auto [y, mask] = ops::max_pool(x, window);
  const Tensor grad = inputs.random(y.shape(), Fill::Page);
  return {ops::avg_pool_grad(grad, window), ops::max_pool_grad(grad, mask), ops::lp_pool_grad(grad, x, y, window, 2)};
}

Tensors long_statistics(Inputs& inputs, const Shape& shape) {
  const Tensor x = inputs.random(shape, Fill::Page);
  const Tensor weight = inputs.random({shape.channels()});
  const auto [y, mean, variance] = ops::batch_norm(x, weight, weight, 1e-5);
  const auto grads = ops::batch_norm_grad(x, x, weight, mean, variance, 1e-5);
  return {ops::sum(x), ops::channel_sums({x * x}).front(), mean, variance, grads.weight,
          grads.bias,  ops::sum(x, ops::cell_axes(x))};
}

Tensors long_weight_grad(Inputs& inputs, const Shape& shape, const PerAxis& kernel, int64_t groups) {
  const Window window = convolution_window({.kernel_size = kernel, .stride = 1}, shape);
  const Tensor grad = inputs.random(window.output_shape(shape.batch(), shape.channels()), Fill::Page);
  return {ops::conv_weight_grad(grad, inputs.random(shape, Fill::Page), window, groups)};
}

Tensors long_rows(Inputs& inputs) {
  const Tensor x = inputs.random({1, 1 << 19}, Fill::Page);
  const Tensor column = inputs.random({1 << 19, 1}, Fill::Page);
  const Tensor y = ops::softmax(x);
  const auto loss = ops::cross_entropy(x, inputs.of(Array({1}, std::vector<int32_t>{7})), {}, 0.5, 1);
  return {ops::matmul(x, x, {.b = true}), ops::matmul(x, column), y, ops::softmax_grad(x, y), loss.losses};
}

}  // namespace

void add_long_sum_cases(Cases& cases) {
  for (const Shape& shape : {Shape{1, 1, 1024, 1024}, Shape{1, 8, 48, 48, 48}}) {
    cases.push_back(
        {"long pooling " + shape.str(), [=](Inputs& inputs) { return long_poolings(inputs, shape); }, 1e-5});
    cases.push_back({"long sums " + shape.str(), [=](Inputs& inputs) { return long_statistics(inputs, shape); }, 1e-5});
  }
  for (const int64_t channels : {1, 4}) {
    cases.push_back({fmt::format("long pooling gradients on {} channels", channels),
                     [=](Inputs& inputs) { return long_pooling_grads(inputs, channels); }, 1e-5});
  }
  cases.push_back({"long conv weight gradient", [](Inputs& inputs) {
                     return long_weight_grad(inputs, {1, 1, 1024, 1024}, {1, 2}, 1);
                   }});
  cases.push_back({"long depthwise weight gradient", [](Inputs& inputs) {
                     return long_weight_grad(inputs, {1, 2, 1 << 19}, 2, 2);
                   }});
  cases.push_back({"long rows", long_rows});
}

}  // namespace tarn::check
