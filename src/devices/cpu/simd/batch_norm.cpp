// Batch norm's passes, each as one loop in memory order. Four rows go at once, and so share the loads of the
// per-channel operands and of the sums.

#include "devices/cpu/simd/batch_norm.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "devices/cpu/simd/batch_norm.cpp"
#include <hwy/foreach_target.h>

#include "devices/cpu/simd/vectors-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tarn::cpu::simd::HWY_NAMESPACE {

enum class Gradient : uint8_t { None, Plain, Rectified, Leaky, Clamped };

/// One vector's worth of `Count` consecutive rows, from element `at`, which is in `column`.
template <Gradient Kind, int Count>
struct Strip {
  HWY_INLINE Strip(const NormRows& rows, int64_t at, int64_t column, int64_t lanes) {
    TARN_UNROLL for (int i = 0; i < Count; ++i) {
      // The processor's own prefetching does not follow four rows at once.
      const int64_t ahead = at + (2 * Count + i) * rows.width;
      __builtin_prefetch(rows.x + ahead);
      if constexpr (Kind != Gradient::None) __builtin_prefetch(rows.grad + ahead);
      x[i] = load_first(rows.x + at + i * rows.width, lanes);
      if constexpr (Kind != Gradient::None) grad[i] = load_first(rows.grad + at + i * rows.width, lanes);
      if constexpr (Kind >= Gradient::Rectified) {
        const Vector y = hn::MulAdd(x[i], load(rows.scale + column), load(rows.shift + column));
        const auto passes = Kind == Gradient::Clamped ? hn::And(y > zero(), y < splat(rows.ceiling)) : y > zero();
        grad[i] = Kind == Gradient::Leaky ? hn::IfThenElse(passes, grad[i], grad[i] * splat(rows.slope))
                                          : hn::IfThenElseZero(passes, grad[i]);
      }
    }
  }

  static constexpr int kCount = Count;
  static constexpr bool kHasGrad = Kind != Gradient::None;
  Vector x[Count];
  Vector grad[Count];
};

/// Calls `visit(strip, at, column, lanes)` over all elements. `rows` is a copy, which no store can change.
template <Gradient Kind, class Visit>
HWY_NOINLINE HWY_FLATTEN void visit_as(const NormRows rows, const Visit visit) {
  constexpr int kRows = 4;
  int64_t row = 0;
  for (; row + kRows * rows.width <= rows.elements; row += kRows * rows.width) {
    int64_t column = 0;
    for (; column + kLanes <= rows.width; column += kLanes) {
      visit(Strip<Kind, kRows>(rows, row + column, column, kLanes), row + column, column, kLanes);
    }
    const int64_t lanes = rows.width - column;
    if (lanes > 0) visit(Strip<Kind, kRows>(rows, row + column, column, lanes), row + column, column, lanes);
  }
  for (; row < rows.elements; row += rows.width) {
    for (int64_t column = 0, end = std::min(rows.width, rows.elements - row); column < end; column += kLanes) {
      visit(Strip<Kind, 1>(rows, row + column, column, end - column), row + column, column, end - column);
    }
  }
}

template <class Visit>
HWY_INLINE void visit_gradient(const NormRows& rows, const Visit& visit) {
  if (rows.scale == nullptr) return visit_as<Gradient::Plain>(rows, visit);
  if (rows.ceiling > 0) return visit_as<Gradient::Clamped>(rows, visit);
  rows.slope == 0 ? visit_as<Gradient::Rectified>(rows, visit) : visit_as<Gradient::Leaky>(rows, visit);
}

void add_centered_sums(const NormRows& rows, const float* center, float* sums, float* products) {
  const auto add = [=]<class S>(const S& strip, int64_t /*at*/, int64_t column, int64_t lanes) HWY_ATTR {
    Vector sum = load(sums + column);
    Vector product = load(products + column);
    TARN_UNROLL for (int i = 0; i < S::kCount; ++i) {
      const Vector offset = strip.x[i] - load(center + column);
      const Vector term = S::kHasGrad ? strip.grad[i] : offset;
      sum += term;
      product = hn::MulAdd(term, offset, product);
    }
    store_first(sum, sums + column, lanes);
    store_first(product, products + column, lanes);
  };
  rows.grad == nullptr ? visit_as<Gradient::None>(rows, add) : visit_gradient(rows, add);
}

void add_uncentered(const double* offsets, const float* center, int64_t channels, double count, double* totals) {
  const auto add = [&]<class Tag>(Tag tag, int64_t c) HWY_ATTR {
    const auto middle = hn::PromoteTo(tag, hn::LoadU(hn::Rebind<float, Tag>(), center + c));
    const auto offset = hn::LoadU(tag, offsets + c);
    const auto sum = hn::MulAdd(middle, hn::Set(tag, count), offset);
    const auto squares = hn::MulAdd(middle, sum + offset, hn::LoadU(tag, offsets + channels + c));
    hn::StoreU(sum + hn::LoadU(tag, totals + c), tag, totals + c);
    hn::StoreU(squares + hn::LoadU(tag, totals + channels + c), tag, totals + channels + c);
  };
  int64_t c = 0;
  for (; c + kLanes / 2 <= channels; c += kLanes / 2) add(hn::ScalableTag<double>(), c);
  for (; c < channels; ++c) add(hn::CappedTag<double, 1>(), c);
}

void combine_grad(const NormRows& rows, const float* a, const float* b, const float* c, float* result) {
  visit_gradient(rows,
                 [=, width = rows.width]<class S>(const S& strip, int64_t at, int64_t column, int64_t lanes) HWY_ATTR {
                   const Vector of_grad = load(a + column);
                   const Vector of_x = load(b + column);
                   const Vector constant = load(c + column);
                   TARN_UNROLL for (int i = 0; i < S::kCount; ++i) {
                     store_first(hn::MulAdd(strip.grad[i], of_grad, hn::MulAdd(strip.x[i], of_x, constant)),
                                 result + at + i * width, lanes);
                   }
                 });
}

}  // namespace tarn::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tarn::cpu::simd {

void add_centered_sums(Isa isa, const NormRows& rows, const float* center, float* sums, float* products) {
  TARN_FOR_ISA(isa, add_centered_sums)(rows, center, sums, products);
}

void add_uncentered(Isa isa, const double* offsets, const float* center, int64_t channels, double count,
                    double* totals) {
  TARN_FOR_ISA(isa, add_uncentered)(offsets, center, channels, count, totals);
}

void combine_grad(Isa isa, const NormRows& rows, const float* a, const float* b, const float* c, float* result) {
  TARN_FOR_ISA(isa, combine_grad)(rows, a, b, c, result);
}

}  // namespace tarn::cpu::simd
#endif
