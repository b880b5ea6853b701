// Depthwise convolution, with channels across the lanes.
//
// The forward pass holds eight cells in registers and goes through the taps; the weight gradient holds up to nine taps
// and goes through a block of cells. Either way one load feeds each multiply-add, from the first-level cache.

#include "devices/cpu/simd/depthwise.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "devices/cpu/simd/depthwise.cpp"
#include <hwy/foreach_target.h>

#include "devices/cpu/simd/vectors-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tarn::cpu::simd::HWY_NAMESPACE {

void depthwise(const ChannelPatches& p, const float* weights, Epilogue epilogue, float* result, Offsets rows) {
  constexpr int kCells = 8;
  const int64_t cells = std::ssize(p.origins);
  const int64_t channels = p.channels;
  for (int64_t first = 0; first < cells; first += kCells) {
    // Past the end, the last cell is computed again.
    const float* from[kCells];
    float* to[kCells];
    TARN_UNROLL for (int i = 0; i < kCells; ++i) {
      const auto cell = static_cast<size_t>(std::min(first + i, cells - 1));
      from[i] = p.image + p.origins[cell];
      to[i] = result + rows[cell];
    }
    // The stores below jump from cell to cell, which the processor's own prefetching does not follow.
    const int64_t ahead = first + int64_t{2} * kCells;
    for (int64_t next = ahead; next < std::min(ahead + kCells, cells); ++next) {
      for (int64_t c = 0; c < channels; c += 16) __builtin_prefetch(result + rows[static_cast<size_t>(next)] + c, 1);
    }
    for (int64_t c = 0; c < channels; c += kLanes) {
      Vector sums[kCells];
      const Vector start = epilogue.bias != nullptr ? load_first(epilogue.bias + c, channels - c) : zero();
      TARN_UNROLL for (int i = 0; i < kCells; ++i) sums[i] = start;
      const float* weight = weights + c;
      for (const int64_t tap : p.taps) {
        const Vector factor = load(weight);
        const int64_t offset = tap + c;
        TARN_UNROLL for (int i = 0; i < kCells; ++i) sums[i] = hn::MulAdd(load(from[i] + offset), factor, sums[i]);
        weight += p.pitch;
      }
      if (epilogue.relu) {
        TARN_UNROLL for (Vector& sum : sums) sum = rectified(sum);
      }
      TARN_UNROLL for (int i = 0; i < kCells; ++i) store_first(sums[i], to[i] + c, channels - c);
    }
  }
}

template <int Taps>
HWY_INLINE void sum_taps(const ChannelPatches& p, const int32_t* taps, Offsets origins, const float* grad,
                         float* sums) {
  const int64_t channels = p.channels;
  for (int64_t c = 0; c < channels; c += kLanes) {
    const float* from[Taps];
    Vector totals[Taps];
    TARN_UNROLL for (int t = 0; t < Taps; ++t) {
      from[t] = p.image + taps[t] + c;
      totals[t] = zero();
    }
    const float* cell_grad = grad + c;
    for (const int64_t origin : origins) {
      const Vector factor = load_first(cell_grad, channels - c);
      TARN_UNROLL for (int t = 0; t < Taps; ++t) totals[t] = hn::MulAdd(load(from[t] + origin), factor, totals[t]);
      cell_grad += channels;
    }
    TARN_UNROLL for (int t = 0; t < Taps; ++t) store(totals[t] + load(sums + t * p.pitch + c), sums + t * p.pitch + c);
  }
}

void depthwise_weight_grad(const ChannelPatches& p, const float* grad, float* sums) {
  constexpr size_t kBlockCells = 32;
  const int64_t taps = std::ssize(p.taps);
  for (size_t first = 0; first < p.origins.size(); first += kBlockCells) {
    const Offsets origins = p.origins.subspan(first, std::min(kBlockCells, p.origins.size() - first));
    int64_t t = 0;
    for (; t + 9 <= taps; t += 9) sum_taps<9>(p, p.taps.data() + t, origins, grad, sums + t * p.pitch);
    for (; t + 3 <= taps; t += 3) sum_taps<3>(p, p.taps.data() + t, origins, grad, sums + t * p.pitch);
    for (; t < taps; ++t) sum_taps<1>(p, p.taps.data() + t, origins, grad, sums + t * p.pitch);
    grad += std::ssize(origins) * p.channels;
  }
}

}  // namespace tarn::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tarn::cpu::simd {

void depthwise(Isa isa, const ChannelPatches& patches, const float* weights, Epilogue epilogue, float* result,
               Offsets rows) {
  TARN_FOR_ISA(isa, depthwise)(patches, weights, epilogue, result, rows);
}

void depthwise_weight_grad(Isa isa, const ChannelPatches& patches, const float* grad, float* sums) {
  TARN_FOR_ISA(isa, depthwise_weight_grad)(patches, grad, sums);
}

}  // namespace tarn::cpu::simd
#endif
