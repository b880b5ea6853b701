// The operations that take or give positions. They reckon in float32, which holds each of them exactly.

#include <cmath>
#include <numeric>

#include "graph/shape_rules.hpp"
#include "tensor/numbers.hpp"

namespace tarn::ops {
namespace {

void expect_countable(int64_t count) {
  constexpr int64_t kLargestExact = 1 << 24;
  if (count < 1 || count > kLargestExact)
    fail("positions are counted from 1 to {} entries, got {}", kLargestExact, count);
}

/// The positions along an axis, in a shape that broadcasts to `shape`.
Tensor positions_along(const Shape& shape, int axis, const Device& device) {
  const std::vector<int64_t> ones(to_size(shape.rank()), 1);
  return reshape(arange(device, shape[axis]), Shape(ones).with(axis, shape[axis]));
}

Tensor lookup(const Tensor& table, const Tensor& indices, const Shape& result) {
  expect("the table", table, table.shape());
  expect_countable(table.shape().batch());
  return emit_one(op::Lookup{}, {table, cast(indices, DType::Float32)}, result);
}

}  // namespace

Tensor cast(const Tensor& x, DType dtype) {
  if (!x) fail("the input is missing");
  for (const DType each : {x.dtype(), dtype}) {
    if (each == DType::Float32 || each == DType::Int32) continue;
    fail("operations take float32 and int32, got {}. Convert the values with Array::as.", name_of(each));
  }
  return x.dtype() == dtype ? x : emit_one(op::Cast{}, {x}, x.shape(), dtype);
}

Tensor arange(const Device& device, int64_t count) {
  expect_countable(count);
  std::vector<float> numbers(to_size(count));
  std::iota(numbers.begin(), numbers.end(), 0.0F);
  return {device, Array({count}, numbers)};
}

Tensor argmax(const Expr& formula, int axis) {
  const Tensor x = detach(as_tensor(formula));
  axis = axis_of(x.shape(), axis);
  const Tensor first =
      min(where(x == max(x, {axis}) || x != x, positions_along(x.shape(), axis, x.device()), INFINITY), {axis});
  return cast(squeeze(first, axis), DType::Int32);
}

Tensor one_hot(const Tensor& classes, const Shape& shape, std::optional<int64_t> ignore_index) {
  if (shape.rank() < 2) fail("one_hot needs a batch and channels, got the shape {}", shape.str());
  expect("the classes", classes, without_axis(shape, 1), classes.dtype());
  const Tensor own = detach(reshape(cast(classes, DType::Float32), shape.with(1, 1)));
  const Expr hot =
      where(own >= 0 && own < static_cast<double>(shape[1]), own == positions_along(shape, 1, classes.device()), NAN);
  return map_over(shape, {ignore_index ? where(own == static_cast<double>(*ignore_index), 0, hot) : hot}).front();
}

Tensor gather(const Tensor& x, int axis, const Tensor& indices) {
  axis = axis_of(x.shape(), axis);
  const Shape& shape = indices.shape();
  const Shape one_each = x.shape().with(axis, 1);
  const bool lacks_axis = shape == without_axis(x.shape(), axis);
  if (!lacks_axis) expect("the indices", indices, one_each.with(axis, shape[axis]), indices.dtype());
  Tensors parts = lacks_axis ? Tensors{reshape(indices, one_each)} : chunk(indices, shape[axis], axis);
  for (Tensor& part : parts) {
    const Expr chosen = positions_along(x.shape(), axis, x.device()) == cast(part, DType::Float32);
    part = where(sum(chosen, {axis}), sum(where(chosen, x, 0), {axis}), NAN);
  }
  return reshape(parts.size() == 1 ? parts.front() : concat(parts, axis), shape);
}

Tensor index_select(const Tensor& x, int axis, const Tensor& indices) {
  if (indices.shape().rank() != 1) fail("the indices must be a vector, got the shape {}", indices.shape().str());
  const Tensor table = swap_axes(cast(x, DType::Float32), 0, axis);
  return cast(swap_axes(lookup(table, indices, table.shape().with(0, indices.shape()[0])), 0, axis), x.dtype());
}

Tensor embedding(const Tensor& indices, const Tensor& table) {
  if (table.shape().rank() != 2) fail("the table must be a matrix, got the shape {}", table.shape().str());
  if (indices.shape().rank() < 2) return index_select(table, 0, indices);
  const Tensor flat = flatten(indices);
  const int64_t channels = table.shape()[1];
  return reshape(lookup(table, flat, with_new_axis(flat.shape(), 1, channels)),
                 with_new_axis(indices.shape(), 1, channels));
}

}  // namespace tarn::ops
