// Layer norm, with channels across the lanes. A vector's worth of positions goes through all passes while it is in the
// first-level cache, and their statistics fill one vector. Backward takes those again, so only x is kept for it.

#include "devices/cpu/simd/layer_norm.hpp"

#include "devices/cpu/simd/lookahead.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "devices/cpu/simd/layer_norm.cpp"
#include <hwy/foreach_target.h>

#include "devices/cpu/simd/vectors-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tarn::cpu::simd::HWY_NAMESPACE {

/// Up to `kLanes` positions, with their statistics.
struct Positions {
  HWY_INLINE Positions(const LayerNormRows& all, int64_t first)
      : x(all.x), channels(all.channels), count(std::min(kLanes, all.rows - first)) {
    TARN_UNROLL for (int64_t i = 0; i < kLanes; ++i) starts[i] = (first + std::min(i, count - 1)) * channels;
    store(mean_of([&](int64_t i, int64_t c, int64_t lanes) TARN_INLINED { return at(x, i, c, lanes); }), means);
    const Vector variances = mean_of([&](int64_t i, int64_t c, int64_t lanes) TARN_INLINED {
      const Vector offset = at(x, i, c, lanes) - splat(means[i]);
      return offset * offset;
    });
    store(splat(1) / hn::Sqrt(variances + splat(all.eps)), scales);
  }

  HWY_INLINE Vector at(const float* tensor, int64_t i, int64_t c, int64_t lanes) const {
    return load_first(tensor + starts[i] + c, lanes);
  }
  HWY_INLINE Vector standardized(int64_t i, int64_t c, int64_t lanes) const {
    return (at(x, i, c, lanes) - splat(means[i])) * splat(scales[i]);
  }

  /// Calls `visit(first channel, lanes)`.
  HWY_INLINE void for_each_vector(const auto& visit) const {
    int64_t c = 0;
    for (; c + kLanes <= channels; c += kLanes) visit(c, kLanes);
    if (c < channels) visit(c, channels - c);
  }

  /// For each position, the mean of `term(position, first channel, lanes)`.
  HWY_INLINE Vector mean_of(const auto& term) const {
    Vector sums[kLanes];
    TARN_UNROLL for (Vector& sum : sums) sum = zero();
    for_each_vector([&](int64_t c, int64_t lanes) TARN_INLINED {
      const auto inside = hn::FirstN(kFloats, static_cast<size_t>(lanes));
      TARN_UNROLL for (int64_t i = 0; i < kLanes; ++i) sums[i] +=
          lanes == kLanes ? term(i, c, lanes) : hn::IfThenElseZero(inside, term(i, c, lanes));
    });
    return sum_each(sums) / splat(static_cast<float>(channels));
  }

  const float* x;
  int64_t channels;
  int64_t count;
  int64_t starts[kLanes];
  float means[kLanes];
  float scales[kLanes];
};

/// The cache lines to fetch ahead for each vector of channels.
constexpr size_t kFetchedLines = kLanes;

void layer_norm(const LayerNormRows all, const float* bias, float* y) {
  Lookahead& wishes = lookahead;
  for (int64_t first = 0; first < all.rows; first += kLanes) {
    const Positions some(all, first);
    some.for_each_vector([&](int64_t c, int64_t lanes) TARN_INLINED {
      wishes.fetch(kFetchedLines);
      const Vector weight = load_first(all.weight + c, lanes);
      const Vector shift = load_first(bias + c, lanes);
      for (int64_t i = 0; i < some.count; ++i)
        store_first(hn::MulAdd(some.standardized(i, c, lanes), weight, shift), y + some.starts[i] + c, lanes);
    });
  }
}

void layer_norm_grad(const LayerNormRows all, const float* grad, float* x_grad, float* weight_sums, float* bias_sums) {
  Lookahead& wishes = lookahead;
  for (int64_t first = 0; first < all.rows; first += kLanes) {
    const Positions some(all, first);
    const auto weighted = [&](int64_t i, int64_t c, int64_t lanes)
                              TARN_INLINED { return some.at(grad, i, c, lanes) * load_first(all.weight + c, lanes); };
    // The parts of the gradient that only move the mean, and the variance.
    float of_mean[kLanes];
    float of_variance[kLanes];
    store(some.mean_of(weighted), of_mean);
    store(some.mean_of([&](int64_t i, int64_t c, int64_t lanes)
                           TARN_INLINED { return weighted(i, c, lanes) * some.standardized(i, c, lanes); }),
          of_variance);
    some.for_each_vector([&](int64_t c, int64_t lanes) TARN_INLINED {
      wishes.fetch(kFetchedLines);
      const Vector weight = load_first(all.weight + c, lanes);
      Vector weight_sum = zero();
      Vector bias_sum = zero();
      for (int64_t i = 0; i < some.count; ++i) {
        const Vector g = some.at(grad, i, c, lanes);
        const Vector y = some.standardized(i, c, lanes);
        weight_sum = hn::MulAdd(g, y, weight_sum);
        bias_sum += g;
        const Vector rest = hn::NegMulAdd(y, splat(of_variance[i]), g * weight - splat(of_mean[i]));
        store_first(rest * splat(some.scales[i]), x_grad + some.starts[i] + c, lanes);
      }
      write_first(weight_sum, weight_sums + c, kLanes, true);
      write_first(bias_sum, bias_sums + c, kLanes, true);
    });
  }
}

}  // namespace tarn::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tarn::cpu::simd {

void layer_norm(Isa isa, const LayerNormRows& rows, const float* bias, float* y) {
  TARN_FOR_ISA(isa, layer_norm)(rows, bias, y);
}

void layer_norm_grad(Isa isa, const LayerNormRows& rows, const float* grad, float* x_grad, float* weight_sums,
                     float* bias_sums) {
  TARN_FOR_ISA(isa, layer_norm_grad)(rows, grad, x_grad, weight_sums, bias_sums);
}

}  // namespace tarn::cpu::simd
#endif
