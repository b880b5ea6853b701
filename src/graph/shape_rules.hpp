#pragma once

#include <cmath>
#include <string_view>

#include "graph/recorder.hpp"
#include "tensor/fail.hpp"

/// Checks that the functions of tarn/ops.hpp and tarn/pooling.hpp share.
namespace tarn::ops {

inline void expect(std::string_view role, const Tensor& tensor, const Shape& shape, DType dtype = DType::Float32) {
  if (!tensor) fail("{} is missing", role);
  if (tensor.shape() != shape) fail("{} must have the shape {}, got {}", role, shape.str(), tensor.shape().str());
  if (tensor.dtype() != dtype) fail("{} must be {}, got {}", role, name_of(dtype), name_of(tensor.dtype()));
}

/// For a float32 tensor with a batch and channels.
inline void expect_channels(std::string_view role, const Tensor& tensor) {
  expect(role, tensor, tensor.shape());
  if (tensor.shape().rank() < 2) fail("{} needs a batch and channels, got the shape {}", role, tensor.shape().str());
}

inline op::Pooling average_pooling(const Window& window, Divisor divisor) {
  if (divisor.fixed < 0) fail("a fixed divisor must be positive, got {}", divisor.fixed);
  return {op::PoolKind::Average, window, divisor};
}

inline op::Pooling lp_pooling(const Window& window, double norm) {
  if (!std::isfinite(norm) || norm <= 0) fail("norm_type must be positive and finite, got {}", norm);
  return {.kind = op::PoolKind::Lp, .window = window, .norm = norm};
}

/// An axis counted from the front.
inline int axis_of(const Shape& shape, int axis) {
  if (axis < -shape.rank() || axis >= shape.rank()) fail("the shape {} has no axis {}", shape.str(), axis);
  return axis < 0 ? axis + shape.rank() : axis;
}

/// Formulas over a given shape, which may be larger than all their tensors, and their sums.
Tensors map_over(const Shape& shape, const std::vector<Expr>& formulas);
Tensors sum_over(const Shape& shape, const std::vector<Expr>& formulas, bool per_channel);
inline Tensor filled(const Shape& shape, const Device& device, double value) {
  return map_over(shape, {Tensor::full(device, {}, value)}).front();
}
inline Tensor zeros(const Shape& shape, const Device& device) { return filled(shape, device, 0); }

/// The tensor that a formula merely names, if it does.
std::optional<Tensor> named_tensor(const Expr& formula);
/// That tensor, or else the formula's value.
Tensor as_tensor(const Expr& formula);

Shape with_new_axis(const Shape& shape, int axis, int64_t size);
Shape without_axis(const Shape& shape, int axis);
Tensor swap_axes(const Tensor& x, int first, int second);

/// Applies a sparse matrix along an axis.
Tensor resample(const Tensor& x, int axis, std::shared_ptr<const op::AxisTerms> terms, double fill = 0);

/// Emits an operation with one result.
inline Tensor emit_one(const Operation& operation, const Tensors& inputs, const Shape& shape,
                       DType dtype = DType::Float32) {
  return emit(operation, inputs, {{shape, dtype}}).front();
}

}  // namespace tarn::ops
