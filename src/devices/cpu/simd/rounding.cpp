// Rounds a vector's worth of rows or columns at a time, in two passes: one for their norms, and one that scales them
// while they are in the first-level cache.

#include "devices/cpu/simd/rounding.hpp"

#include <cmath>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "devices/cpu/simd/rounding.cpp"
#include <hwy/foreach_target.h>

#include "devices/cpu/simd/vectors-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tarn::cpu::simd::HWY_NAMESPACE {

constexpr hn::Repartition<uint16_t, Floats> kHalves;

/// The nearest whole number to `x * factor` in the lower half of each lane, where adding this constant leaves it.
HWY_INLINE auto rounded(Vector x, Vector factor) {
  return hn::BitCast(kHalves, hn::MulAdd(x, factor, splat(0x1.8p23F)));
}

/// The norm to aim at. It leaves room for the error of the sum of squares, and for each value to round away from zero.
HWY_INLINE Vector norm_limit(int64_t depth) { return splat(32700 - std::sqrt(static_cast<float>(depth)) / 2); }

/// What takes each lane's norm to `limit`. `squares(gain)` gives the squared norms, of the values times a gain if it is
/// given one: that brings squares which are too large or too small for a float into its range.
HWY_INLINE Vector factors_for(Vector limit, const auto& squares) {
  const Vector plain = squares();
  const auto is_small = plain < splat(0x1p-80F);
  const auto is_large = plain > splat(0x1p120F);
  if (HWY_LIKELY(hn::AllFalse(kFloats, hn::Or(is_small, is_large)))) return limit / hn::Sqrt(plain);
  const Vector gain = hn::IfThenElse(is_small, splat(0x1p90F), hn::IfThenElse(is_large, splat(0x1p-90F), splat(1)));
  const Vector factors = limit / hn::Sqrt(squares(gain)) * gain;
  const Vector most = splat(0x1p126F);  // its inverse is the least normal number
  return hn::IfThenElse(factors > most, most, factors);
}

HWY_INLINE void round_row(const float* row, std::span<const Run> runs, Vector factor, uint16_t* to) {
  for (const auto [offset, length] : runs) {
    const float* const from = row + offset;
    const auto put = [&](int64_t k, Vector low, Vector high) HWY_ATTR {
      hn::StoreU(hn::ConcatEven(kHalves, rounded(high, factor), rounded(low, factor)), kHalves, to + k);
    };
    int64_t k = 0;
    for (; k + 2 * kLanes <= length; k += 2 * kLanes) put(k, load(from + k), load(from + k + kLanes));
    // The zeros after a run's end are the partner of an odd one out.
    if (const int64_t left = length - k; left > 0)
      put(k, load_first(from + k, left), left > kLanes ? load_first(from + k + kLanes, left - kLanes) : zero());
    to += length;
  }
}

void round_rows(const float* source, Offsets rows, std::span<const Run> runs, const Target to) {
  int64_t depth = 0;
  for (const Run run : runs) depth += run.length;
  const int64_t pairs = words_for(Element::Int16, depth) - 1;
  const Vector limit = norm_limit(depth);
  for (int64_t first = 0; first < std::ssize(rows); first += kLanes) {
    const int64_t count = std::min(kLanes, std::ssize(rows) - first);
    const float* from[kLanes];
    TARN_UNROLL for (int64_t i = 0; i < kLanes; ++i) from[i] = source + rows.data()[first + std::min(i, count - 1)];
    const Vector all_factors = factors_for(limit, [&](auto... gain) HWY_ATTR {
      [[maybe_unused]] float gains[kLanes];
      (store(gain, gains), ...);
      Vector sums[kLanes];
      TARN_UNROLL for (Vector& sum : sums) sum = zero();
      const auto add = [&](int64_t k, int64_t lanes) TARN_INLINED {
        TARN_UNROLL for (int64_t i = 0; i < kLanes; ++i) {
          Vector x = load_first(from[i] + k, lanes);
          if constexpr (sizeof...(gain) > 0) x = x * splat(gains[i]);
          sums[i] = hn::MulAdd(x, x, sums[i]);
        }
      };
      for (const auto [offset, length] : runs) {
        int64_t k = 0;
        for (; k + kLanes <= length; k += kLanes) add(offset + k, kLanes);
        if (k < length) add(offset + k, length - k);
      }
      return sum_each(sums);
    });
    float factors[kLanes];
    float scales[kLanes];
    store(all_factors, factors);
    store(splat(1) / all_factors, scales);
    for (int64_t i = 0; i < count; ++i) {
      float* const row = to.values + (first + i) * to.stride;
      round_row(from[i], runs, splat(factors[i]), reinterpret_cast<uint16_t*>(row));
      row[pairs] = scales[i];
    }
  }
}

/// A right factor's norm may be twice the limit, but none of its values may pass it.
template <Side Which>
HWY_INLINE Vector squares_down(const float* from, int64_t rows, int64_t stride, auto... gain) {
  constexpr int kChains = 4;
  Vector sums[kChains] = {zero(), zero(), zero(), zero()};
  Vector peaks[kChains] = {zero(), zero(), zero(), zero()};
  const auto add = [&](int chain) TARN_INLINED {
    const Vector x = (load(from) * ... * gain);
    sums[chain] = hn::MulAdd(x, x, sums[chain]);
    if constexpr (Which == Side::Right) peaks[chain] = hn::Max(peaks[chain], hn::Abs(x));
    from += stride;
  };
  for (; rows >= kChains; rows -= kChains) {
    TARN_UNROLL for (int chain = 0; chain < kChains; ++chain) add(chain);
  }
  for (; rows > 0; --rows) add(0);
  const Vector sum = (sums[0] + sums[1]) + (sums[2] + sums[3]);
  if constexpr (Which == Side::Left) return sum;
  const Vector peak = hn::Max(hn::Max(peaks[0], peaks[1]), hn::Max(peaks[2], peaks[3]));
  return hn::IfThenElse(peak * peak > sum * splat(0.25F), peak * peak, sum * splat(0.25F));
}

template <Side Which>
void round_side(const Matrix from, const Target to) {
  constexpr hn::RebindToUnsigned<Floats> kWords;
  const Vector limit = norm_limit(from.rows);
  for (int64_t j = 0; j < from.columns; j += kLanes) {
    const float* source = from.values + j;
    float* target = to.values + j;
    const Vector factors = factors_for(
        limit, [&](auto... gain) HWY_ATTR { return squares_down<Which>(source, from.rows, from.stride, gain...); });
    const auto put = [&](Vector low, Vector high) HWY_ATTR {
      const auto upper = hn::BitCast(kHalves, hn::ShiftLeft<16>(hn::BitCast(kWords, rounded(high, factors))));
      store(hn::BitCast(kFloats, hn::OddEven(upper, rounded(low, factors))), target);
      target += to.stride;
    };
    int64_t row = 0;
    for (; row + 2 <= from.rows; row += 2, source += 2 * from.stride) put(load(source), load(source + from.stride));
    if (row < from.rows) put(load(source), zero());
    store(splat(1) / factors, target);
  }
}

void round_columns(Side side, const Matrix& from, const Target& to) {
  (side == Side::Left ? round_side<Side::Left> : round_side<Side::Right>)(from, to);
}

}  // namespace tarn::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tarn::cpu::simd {

void round_rows(Isa isa, const float* source, Offsets rows, std::span<const Run> runs, const Target& to) {
  TARN_FOR_ISA(isa, round_rows)(source, rows, runs, to);
}

void round_columns(Isa isa, Side side, const Matrix& from, const Target& to) {
  TARN_FOR_ISA(isa, round_columns)(side, from, to);
}

}  // namespace tarn::cpu::simd
#endif
