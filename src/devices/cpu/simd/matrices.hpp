#pragma once

#include "devices/cpu/simd/isa.hpp"

namespace tarn::cpu::simd {

/// Rows of `columns` values, which are `stride` apart.
struct Matrix {
  const float* values;
  int64_t rows;
  int64_t columns;
  int64_t stride;
};

struct Target {
  float* values;
  int64_t stride;
  /// Add to the values instead of overwriting them.
  bool accumulate = false;
};

void copy_matrix(Isa isa, const Matrix& from, const Target& to);
/// Writes each column as a row.
void transpose(Isa isa, const Matrix& from, const Target& to);

/// One sum for each column.
void sum_down(Isa isa, const Matrix& from, float* sums);
/// One sum for each row.
void sum_across(Isa isa, const Matrix& from, float* sums);
/// The largest value of each row. A row with a NaN may give any of its values.
void max_across(Isa isa, const Matrix& from, float* maxima);
/// Adds each column's sum to its total, in float64.
void add_to_totals(Isa isa, const Matrix& from, double* totals);

/// Writes each of `count` values `times` times, and may write up to a vector past the end.
void repeat_each(Isa isa, const float* values, int64_t count, int64_t times, float* to);

}  // namespace tarn::cpu::simd
