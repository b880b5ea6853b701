// What all vector routines share. Highway includes this once per instruction set.

#if defined(TARN_VECTORS_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef TARN_VECTORS_INL
#undef TARN_VECTORS_INL
#else
#define TARN_VECTORS_INL
#endif

#include <hwy/highway.h>

#include <algorithm>

#include "devices/cpu/simd/isa.hpp"

/// The version of an exported function for an instruction set.
#define TARN_FOR_ISA(isa, function)                                                                              \
  ((isa).target == HWY_AVX3   ? static_cast<decltype(&HWY_STATIC_DISPATCH(function))>(HWY_CHOOSE_AVX3(function)) \
   : (isa).target == HWY_AVX2 ? static_cast<decltype(&HWY_STATIC_DISPATCH(function))>(HWY_CHOOSE_AVX2(function)) \
                              : &HWY_STATIC_DISPATCH(function))

/// Loops over the vectors of a register tile must unroll, or the tile goes to memory.
#define TARN_UNROLL _Pragma("GCC unroll 36")

/// For a lambda in an inner loop.
#define TARN_INLINED __attribute__((always_inline)) HWY_ATTR

HWY_BEFORE_NAMESPACE();
namespace tarn::cpu::simd::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::ScalableTag<float>;
using Vector = hn::Vec<Floats>;
constexpr Floats kFloats;
constexpr int64_t kLanes = hn::MaxLanes(kFloats);

HWY_INLINE Vector zero() { return hn::Zero(kFloats); }
HWY_INLINE Vector splat(float value) { return hn::Set(kFloats, value); }
HWY_INLINE Vector load(const float* from) { return hn::LoadU(kFloats, from); }
HWY_INLINE void store(Vector value, float* to) { hn::StoreU(value, kFloats, to); }

/// ReLU that keeps NaN.
HWY_INLINE Vector rectified(Vector x) { return hn::IfThenZeroElse(x < zero(), x); }

HWY_INLINE Vector rectified(Vector x, Vector ceiling) {
  // Only x86's minimum is known to give its second operand if that is NaN.
  return hn::IfThenZeroElse(x < zero(), HWY_ARCH_X86 ? hn::Min(ceiling, x) : hn::IfThenElse(x > ceiling, ceiling, x));
}

/// The result of `sum_few`, a vector, over all of `terms`. Long ranges are halved, which keeps the rounding small.
template <class Terms, class SumFew>
auto sum_pairwise(Terms terms, const SumFew& sum_few) -> decltype(sum_few(terms));

template <class Terms, class SumFew>
HWY_NOINLINE auto sum_halves(Terms terms, const SumFew sum_few) -> decltype(sum_few(terms)) {
  return sum_pairwise(terms.first(terms.size() / 2), sum_few) + sum_pairwise(terms.subspan(terms.size() / 2), sum_few);
}

template <class Terms, class SumFew>
HWY_INLINE auto sum_pairwise(Terms terms, const SumFew& sum_few) -> decltype(sum_few(terms)) {
  constexpr size_t kFew = 128;
  return HWY_LIKELY(terms.size() <= kFew) ? sum_few(terms) : sum_halves(terms, sum_few);
}

/// Lane i gets the sum of vector i's lanes.
HWY_INLINE Vector sum_each(Vector (&sums)[kLanes]) {
  TARN_UNROLL for (int64_t count = kLanes / 2; count > 0; count /= 2) {
    TARN_UNROLL for (int64_t i = 0; i < count; ++i) {
      sums[i] =
          hn::ConcatEven(kFloats, sums[2 * i + 1], sums[2 * i]) + hn::ConcatOdd(kFloats, sums[2 * i + 1], sums[2 * i]);
    }
  }
  return sums[0];
}

#if HWY_MEM_OPS_MIGHT_FAULT && HWY_TARGET != HWY_AVX2
/// Without a masked load this is long, and unrolled kernels would each hold dozens of copies.
inline HWY_NOINLINE Vector load_part(const float* from, int64_t count) {
  HWY_ALIGN float lanes[kLanes] = {};
  std::copy_n(from, count, lanes);
  return load(lanes);
}
#else
HWY_INLINE Vector load_part(const float* from, int64_t count) {
  return hn::MaskedLoad(hn::FirstN(kFloats, static_cast<size_t>(count)), kFloats, from);
}
#endif

/// Loads the first `count` lanes, or all if there are fewer, and zeroes the rest.
HWY_INLINE Vector load_first(const float* from, int64_t count) {
  return HWY_LIKELY(count >= kLanes) ? load(from) : load_part(from, count);
}

/// Stores fewer lanes than `value` has, by halves: AVX2's masked store is very slow on AMD.
template <class Tag>
HWY_INLINE void store_part(Tag tag, hn::Vec<Tag> value, float* to, int64_t count) {
  if constexpr (hn::MaxLanes(tag) > 1) {
    constexpr hn::Half<Tag> kHalf;
    constexpr auto kHalfLanes = static_cast<int64_t>(hn::MaxLanes(kHalf));
    auto rest = hn::LowerHalf(kHalf, value);
    if (count >= kHalfLanes) {
      hn::StoreU(rest, kHalf, to);
      rest = hn::UpperHalf(kHalf, value);
      to += kHalfLanes;
    }
    store_part(kHalf, rest, to, count % kHalfLanes);
  }
}

/// Stores the first `count` lanes, or all if there are fewer.
HWY_INLINE void store_first(Vector value, float* to, int64_t count) {
  if (HWY_LIKELY(count >= kLanes)) return store(value, to);
#if HWY_TARGET <= HWY_AVX3
  hn::BlendedStore(value, hn::FirstN(kFloats, static_cast<size_t>(count)), kFloats, to);
#else
  store_part(kFloats, value, to, count);
#endif
}

/// The same, or with `accumulate` adds them to what is there.
HWY_INLINE void write_first(Vector value, float* to, int64_t count, bool accumulate) {
  store_first(accumulate ? value + load_first(to, count) : value, to, count);
}

}  // namespace tarn::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
