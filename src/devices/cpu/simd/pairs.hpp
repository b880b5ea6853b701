#pragma once

#include "devices/cpu/simd/products.hpp"

/// The factors of a paired product. Each float's place holds two neighbours along the depth, rounded to bfloat16, and
/// an odd one out is paired with zero. Only for an Isa with `pairs`.
namespace tarn::cpu::simd {

constexpr int64_t pairs_in(int64_t values) { return (values + 1) / 2; }

/// Pairs the `length` values at each sum of a row and a run, as rows of `[run][pair]` that are `stride` apart. May
/// write a vector past a row's end.
void pair_runs(const float* source, Offsets rows, Offsets runs, int64_t length, int64_t stride, float* target);

/// Pairs each two rows of `columns` values, as rows that are `stride` apart and filled with zeros up to a whole vector.
void pair_rows(const float* source, Offsets rows, int64_t columns, int64_t stride, float* target);

}  // namespace tarn::cpu::simd
