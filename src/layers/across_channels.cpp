// The layers that combine a cell's channels. They turn the channels into the rows of one plane, where pooling reaches
// them.

#include "tarn/layers.hpp"

namespace tarn {
namespace {

/// `[N, C, ...]` as `[N, 1, C, cells]`.
Tensor as_plane(const Tensor& x) {
  return ops::reshape(x, {x.shape().batch(), 1, x.shape().channels(), x.shape().cells()});
}

Window columns_of(const Tensor& plane) { return pooling_window({.kernel_size = {plane.shape()[2], 1}}, plane.shape()); }

/// Repeats a value for each column down its rows.
Tensor repeated(const Tensor& values, const Window& columns) {
  return ops::avg_pool_grad(values, columns, {.fixed = 1});
}

Tensor column_sums(const Tensor& plane) {
  const Window columns = columns_of(plane);
  return repeated(ops::avg_pool(plane, columns, {.fixed = 1}), columns);
}

/// `size` channels around each one. As in PyTorch, an even size reaches one further back than forward.
Window neighbours(int64_t size, const Tensor& plane) {
  return pooling_window({.kernel_size = {size, 1}, .stride = 1, .padding = {{size / 2, (size - 1) / 2}, 0}},
                        plane.shape());
}

Expr power(const Expr& base, double exponent) { return exp(log(base) * exponent); }

}  // namespace

// Not log(softmax(x)), which is infinite once a probability underflows.
Tensor LogSoftmax::on_forward(const Tensor& x, Frame& frame) {
  const Tensor plane = as_plane(x);
  const Window columns = columns_of(plane);
  const Expr shifted = plane - repeated(ops::max_pool(plane, columns, false).values, columns);
  const Tensor y = ops::map(shifted - log(column_sums(ops::map(exp(shifted)))));
  frame.save({y});
  return ops::reshape(y, x.shape());
}

Tensor LogSoftmax::on_backward(const Tensor& grad, const Frame& frame) {
  const Tensor plane = as_plane(grad);
  return ops::reshape(ops::map(plane - exp(frame.saved()) * column_sums(plane)), grad.shape());
}

void LrnOptions::declare(Schema& schema) {
  schema.add("size", size, "How many channels the mean takes; missing ones count as zero").required().at_least(1);
  schema.add("alpha", alpha, "The factor of the mean").at_least(0);
  schema.add("beta", beta, "The exponent");
  schema.add("k", k, "Added before the exponent applies").above(0);
}

Tensor Lrn::on_forward(const Tensor& x, Frame& frame) {
  const auto [size, alpha, beta, k] = options();
  const Tensor squares = as_plane(ops::map(x * x));
  const Tensor means = ops::reshape(ops::avg_pool(squares, neighbours(size, squares)), x.shape());
  frame.save({x, means});
  return ops::map(x * power(means * alpha + k, -beta));
}

Tensor Lrn::on_backward(const Tensor& grad, const Frame& frame) {
  const auto [size, alpha, beta, k] = options();
  const Tensor& x = frame.saved(0);
  const Expr base = frame.saved(1) * alpha + k;
  const Tensor means_grad = as_plane(ops::map(grad * x * power(base, -beta - 1) * (-alpha * beta)));
  const Tensor squares_grad = ops::reshape(ops::avg_pool_grad(means_grad, neighbours(size, means_grad)), x.shape());
  return ops::map(grad * power(base, -beta) + x * squares_grad * 2);
}

}  // namespace tarn
