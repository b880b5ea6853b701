#pragma once

#include <cstdint>

#include "devices/cpu/simd/isa.hpp"

namespace tarn::cpu::simd {

/// Some positions of a batch norm's input, taken as rows of `width` values. Each per-channel operand is repeated to
/// that width and padded to whole vectors. The last row may be shorter.
struct NormRows {
  const float* x;
  /// Null where only x is summed.
  const float* grad;
  int64_t elements;
  int64_t width;
  /// If not null, `grad` is that of ReLU's output: it is scaled by `slope` unless `x * scale + shift` is positive.
  const float* scale = nullptr;
  const float* shift = nullptr;
  float slope = 0;
  /// If above zero, the gradient also stops from there on.
  float ceiling = 0;
};

/// With d = x - center, and u the gradient or else d: adds u to the row `sums`, and u * d to the row `products`.
void add_centered_sums(Isa isa, const NormRows& rows, const float* center, float* sums, float* products);

/// Given each channel's sum of `count` offsets from its center, and then the sums of their squares: adds the plain sums
/// and sums of squares to `totals`.
void add_uncentered(Isa isa, const double* offsets, const float* center, int64_t channels, double count,
                    double* totals);

/// result = gradient * a + (x * b + c)
void combine_grad(Isa isa, const NormRows& rows, const float* a, const float* b, const float* c, float* result);

}  // namespace tarn::cpu::simd
