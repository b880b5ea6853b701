#pragma once

#include "devices/cpu/range.hpp"
#include "devices/cpu/simd/products.hpp"

namespace tarn::cpu::simd {

/// Where something lies in the source, and where its weights lie.
struct TapPlace {
  int64_t source;
  int64_t weights;
};

/// Evenly spaced positions of one result row. For each of `rows` and each of `runs`, position `i` reads `run_length`
/// adjacent source positions, from column `i * stride + run.source` on.
struct DepthwiseRow {
  const float* source;
  std::span<const TapPlace> rows;
  std::span<const TapPlace> runs;
  /// 7, 5, 3, 2 or 1; only 1 if the stride is more than 2.
  int64_t run_length;
  int64_t stride;
  /// The floats between the weights of a run's taps, which can be read in whole vectors.
  int64_t tap_step;
  /// The source's columns. Others count as zero.
  Range columns;
  Range positions;
  /// The floats between the positions of the source, and between those of the result.
  int64_t pitch;
  int64_t result_pitch;
  int64_t channels;
};

void depthwise(Isa isa, const DepthwiseRow& row, const float* weights, Epilogue epilogue, float* result);

/// Adds each tap's products with the result's gradient to `sums`, which are laid out like the weights.
void depthwise_weight_grad(Isa isa, const DepthwiseRow& row, const float* grad, float* sums);

}  // namespace tarn::cpu::simd
