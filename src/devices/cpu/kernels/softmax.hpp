#pragma once

#include <algorithm>

#include "devices/cpu/range.hpp"
#include "devices/cpu/simd/elementwise.hpp"
#include "devices/cpu/simd/matrices.hpp"

namespace tarn::cpu {

/// Softmax along dense rows. They go through one vector loop after another while they are in the first-level cache, so
/// short rows fill the lanes as well as long ones.
struct SoftmaxRows {
  static constexpr int64_t kMost = 128;

  static int64_t scratch_floats(int64_t length) { return most_rows(length) * length + 16; }

  /// Calls `visit(block, its first row)` for as many rows at a time as stay in cache.
  static void for_each(simd::Isa isa, Range all, int64_t length, float* scratch, const auto& visit) {
    for_each_piece(all, most_rows(length), [&](Range some) {
      visit(SoftmaxRows{isa, some.size(), length, scratch}, some.first);
    });
  }

  /// Writes `exp(scale * (logit - largest))`, and gives each row's largest logit and its sum.
  void exponentiate(const float* logits, float scale, float* results, float* largest, float* sums) const {
    simd::max_across(isa, {logits, rows, length, length}, largest);
    apply(simd::Compound::ExpBelow, logits, repeated(largest), logits, results, scale);
    simd::sum_across(isa, {results, rows, length, length}, sums);
  }

  /// Of the logits times a positive `scale`. The result may replace them.
  void forward(const float* logits, float scale, float* y) const {
    float largest[kMost];
    float sums[kMost];
    exponentiate(logits, scale, y, largest, sums);
    for (int64_t i = 0; i < rows; ++i) sums[i] = 1 / sums[i];
    apply(Opcode::Multiply, y, repeated(sums), y, y);
  }

  /// The gradient of the scaled logits, which may replace `grad`.
  void backward(const float* grad, const float* y, float* result) const {
    float expected[kMost];
    apply(Opcode::Multiply, grad, y, y, scratch);
    simd::sum_across(isa, {scratch, rows, length, length}, expected);
    apply(simd::Compound::SubtractMultiply, grad, repeated(expected), y, result);
  }

  simd::Isa isa;
  int64_t rows;
  int64_t length;
  float* scratch;

 private:
  static int64_t most_rows(int64_t length) { return std::clamp<int64_t>(2048 / length, 1, kMost); }

  const float* repeated(const float* of_rows) const {
    simd::repeat_each(isa, of_rows, rows, length, scratch);
    return scratch;
  }

  void apply(auto step, const float* a, const float* b, const float* c, float* result, float k = 0) const {
    simd::block_routine(isa, step)(a, b, c, {k}, result, rows * length);
  }
};

}  // namespace tarn::cpu
