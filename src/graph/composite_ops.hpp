#pragma once

#include "tarn/ops.hpp"

/// Functions that are defined by simpler operations, and become one operation on a device that has a kernel for them.
namespace tarn::ops {

/// `(x - mean) / sqrt(variance + eps)`, times `weight` and plus `bias` if they are given.
Tensor standardize(const Tensor& x, const Moments& moments, double eps, const Tensor& weight, const Tensor& bias);

/// Standardizes the channels of each position.
Tensor layer_norm(const Tensor& x, const Tensor& weight, const Tensor& bias, double eps);

/// Scaled dot-product attention among the positions of `[N, 3 C, positions]`, whose channels are the queries, the keys
/// and the values, each head by head. Gives `[N, C, positions]`.
Tensor self_attention(const Tensor& x, int64_t heads);

}  // namespace tarn::ops
