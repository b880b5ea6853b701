// Copies and sums along the rows and columns of a matrix.

#include "devices/cpu/simd/matrices.hpp"

#include <utility>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "devices/cpu/simd/matrices.cpp"
#include <hwy/foreach_target.h>

#include "devices/cpu/simd/vectors-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tarn::cpu::simd::HWY_NAMESPACE {

void copy_matrix(const Matrix from, const Target to) {
  for (int64_t row = 0; row < from.rows; ++row) {
    for (int64_t j = 0; j < from.columns; j += kLanes) {
      write_first(load_first(from.values + row * from.stride + j, from.columns - j), to.values + row * to.stride + j,
                  from.columns - j, to.accumulate);
    }
  }
}

/// Sorting all values into even and odd ones, once for each bit of the side, swaps their row and column.
HWY_INLINE void transpose_square(Vector (&rows)[kLanes]) {
  TARN_UNROLL for (int bit = 1; bit < kLanes; bit *= 2) {
    Vector sorted[kLanes];
    TARN_UNROLL for (int64_t i = 0; i < kLanes / 2; ++i) {
      sorted[i] = hn::ConcatEven(kFloats, rows[2 * i + 1], rows[2 * i]);
      sorted[i + kLanes / 2] = hn::ConcatOdd(kFloats, rows[2 * i + 1], rows[2 * i]);
    }
    TARN_UNROLL for (int i = 0; i < kLanes; ++i) rows[i] = sorted[i];
  }
}

/// A part of a vector is slow to load, so a load runs on into the next rows where there is no gap.
void transpose(const Matrix from, const Target to) {
  for (int64_t row = 0; row < from.rows; row += kLanes) {
    for (int64_t column = 0; column < from.columns; column += kLanes) {
      Vector square[kLanes];
      TARN_UNROLL for (int i = 0; i < kLanes; ++i) {
        const int64_t own = std::min(row + i, from.rows - 1);
        const int64_t readable = (from.stride == from.columns ? from.rows - own : 1) * from.columns - column;
        square[i] = load_first(from.values + own * from.stride + column, readable);
      }
      transpose_square(square);
      TARN_UNROLL for (int i = 0; i < kLanes; ++i) {
        if (column + i < from.columns)
          write_first(square[i], to.values + (column + i) * to.stride + row, from.rows - row, to.accumulate);
      }
    }
  }
}

/// The sum of `count` vectors that are `stride` apart. Long ranges are halved, which keeps the rounding small.
Vector sum_vectors(const float* from, int64_t count, int64_t stride, int64_t lanes) {
  if (count > 256) {
    return sum_vectors(from, count / 2, stride, lanes) +
           sum_vectors(from + count / 2 * stride, count - count / 2, stride, lanes);
  }
  Vector sums[4] = {zero(), zero(), zero(), zero()};
  for (; count >= 4; count -= 4) {
    TARN_UNROLL for (Vector& sum : sums) sum += load_first(std::exchange(from, from + stride), lanes);
  }
  for (; count > 0; --count, from += stride) sums[0] += load_first(from, lanes);
  return (sums[0] + sums[1]) + (sums[2] + sums[3]);
}

void sum_down(const Matrix from, float* sums) {
  for (int64_t j = 0; j < from.columns; j += kLanes)
    store_first(sum_vectors(from.values + j, from.rows, from.stride, from.columns - j), sums + j, from.columns - j);
}

void sum_across(const Matrix from, float* sums) {
  const int64_t whole = from.columns / kLanes * kLanes;
  for (int64_t row = 0; row < from.rows; ++row) {
    const float* const values = from.values + row * from.stride;
    Vector sum = whole < from.columns ? load_first(values + whole, from.columns - whole) : zero();
    if (whole > 16 * kLanes) {
      sum += sum_vectors(values, whole / kLanes, kLanes, kLanes);
    } else {
      for (int64_t j = 0; j < whole; j += kLanes) sum += load(values + j);
    }
    sums[row] = hn::GetLane(hn::SumOfLanes(kFloats, sum));
  }
}

void max_across(const Matrix from, float* maxima) {
  for (int64_t row = 0; row < from.rows; ++row) {
    const float* const values = from.values + row * from.stride;
    if (from.columns < kLanes) {
      maxima[row] = values[0];
      for (int64_t j = 1; j < from.columns; ++j) maxima[row] = std::max(maxima[row], values[j]);
      continue;
    }
    Vector most = load(values + from.columns - kLanes);
    for (int64_t j = 0; j + kLanes < from.columns; j += kLanes) most = hn::Max(most, load(values + j));
    maxima[row] = hn::GetLane(hn::MaxOfLanes(kFloats, most));
  }
}

void add_to_totals(const Matrix from, double* totals) {
  constexpr hn::Repartition<double, Floats> kDoubles;
  constexpr hn::Half<Floats> kHalf;
  for (int64_t row = 0; row < from.rows; ++row) {
    const float* const values = from.values + row * from.stride;
    int64_t j = 0;
    for (; j + kLanes / 2 <= from.columns; j += kLanes / 2) {
      hn::StoreU(hn::LoadU(kDoubles, totals + j) + hn::PromoteTo(kDoubles, hn::LoadU(kHalf, values + j)), kDoubles,
                 totals + j);
    }
    for (; j < from.columns; ++j) totals[j] += values[j];
  }
}

void repeat_each(const float* values, int64_t count, int64_t times, float* to) {
  for (int64_t i = 0; i < count; ++i, to += times) {
    const Vector value = splat(values[i]);
    for (int64_t j = 0; j < times; j += kLanes) store(value, to + j);
  }
}

}  // namespace tarn::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tarn::cpu::simd {

void copy_matrix(Isa isa, const Matrix& from, const Target& to) { TARN_FOR_ISA(isa, copy_matrix)(from, to); }
void transpose(Isa isa, const Matrix& from, const Target& to) { TARN_FOR_ISA(isa, transpose)(from, to); }
void sum_down(Isa isa, const Matrix& from, float* sums) { TARN_FOR_ISA(isa, sum_down)(from, sums); }
void sum_across(Isa isa, const Matrix& from, float* sums) { TARN_FOR_ISA(isa, sum_across)(from, sums); }
void max_across(Isa isa, const Matrix& from, float* maxima) { TARN_FOR_ISA(isa, max_across)(from, maxima); }
void add_to_totals(Isa isa, const Matrix& from, double* totals) { TARN_FOR_ISA(isa, add_to_totals)(from, totals); }

void repeat_each(Isa isa, const float* values, int64_t count, int64_t times, float* to) {
  TARN_FOR_ISA(isa, repeat_each)(values, count, times, to);
}

}  // namespace tarn::cpu::simd
#endif
