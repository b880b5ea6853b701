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

/// Emits an operation with one result.
inline Tensor emit_one(Operation operation, const Tensors& inputs, const Shape& shape, DType dtype = DType::Float32) {
  return emit(std::move(operation), inputs, {{shape, dtype}}).front();
}

}  // namespace tarn::ops
