#pragma once

#include "devices/cpu/simd/isa.hpp"

namespace tarn::cpu::simd {

/// Positions whose channels are standardized, and then multiplied by `weight`.
struct LayerNormRows {
  const float* x;
  int64_t rows;
  int64_t channels;
  const float* weight;
  float eps;
};

void layer_norm(Isa isa, const LayerNormRows& rows, const float* bias, float* y);

/// Adds to `weight_sums` and `bias_sums`, which have room for whole vectors.
void layer_norm_grad(Isa isa, const LayerNormRows& rows, const float* grad, float* x_grad, float* weight_sums,
                     float* bias_sums);

}  // namespace tarn::cpu::simd
