// Depthwise convolution, with channels across the lanes. A few cells of a row stay in registers, so each source cell is
// loaded once for all the taps of a run.

#include "devices/cpu/simd/depthwise.hpp"

#include "devices/cpu/simd/lookahead.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "devices/cpu/simd/depthwise.cpp"
#include <hwy/foreach_target.h>

#include "devices/cpu/simd/vectors-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tarn::cpu::simd::HWY_NAMESPACE {

constexpr int kCells = 7;

/// Some cells and one vector of channels. A `Plain` block has all of both, and reads no padding.
template <int Taps, int Stride, bool Plain>
struct Block {
  const DepthwiseRow& row;
  int64_t first;
  int64_t count;
  int64_t channel;

  static constexpr int kTaps = Taps;

  HWY_INLINE int64_t lanes() const { return Plain ? kLanes : row.channels - channel; }
  HWY_INLINE bool has(int cell) const { return Plain || cell < count; }

  /// Calls `use(source vector, cell, tap)` for each product of a run.
  HWY_INLINE void for_each_product(TapPlace line, TapPlace run, const auto& use) const {
    const int64_t step = Taps == 1 ? row.stride : 1;
    const int64_t pitch = row.pitch;
    const int64_t column = first * row.stride + run.source;
    const auto inside = static_cast<uint64_t>(row.columns.size());
    auto from_left = static_cast<uint64_t>(column - row.columns.first);
    const float* from = row.source + (line.source + column * pitch + channel);
    TARN_UNROLL for (int j = 0; j < (kCells - 1) * Stride + Taps;
                     ++j, from += step * pitch, from_left += static_cast<uint64_t>(step)) {
      if (!Plain && from_left >= inside) continue;
      const Vector value = load_first(from, lanes());
      TARN_UNROLL for (int tap = j % Stride; tap < Taps; tap += Stride) {
        if (tap <= j && (j - tap) / Stride < kCells) use(value, (j - tap) / Stride, tap);
      }
    }
  }
};

template <int Taps, int Stride, class Visit>
HWY_NOINLINE HWY_FLATTEN void sweep_row(const DepthwiseRow row, const Visit visit) {
  Lookahead& wishes = lookahead;
  constexpr size_t kFetchedLines = 7;
  for (int64_t first = row.cells.first; first < row.cells.end; first += kCells) {
    const int64_t count = row.cells.end - first;
    const bool is_inside = count >= kCells && std::ranges::all_of(row.runs, [&](TapPlace run) {
                             return first * row.stride + run.source >= row.columns.first &&
                                    (first + kCells - 1) * row.stride + run.source + Taps <= row.columns.end;
                           });
    for (int64_t channel = 0; channel < row.channels; channel += kLanes) {
      wishes.fetch(kFetchedLines);
      if (is_inside && channel + kLanes <= row.channels) {
        visit(Block<Taps, Stride, true>{row, first, count, channel});
      } else {
        visit(Block<Taps, Stride, false>{row, first, count, channel});
      }
    }
  }
}

template <int Taps = 7>
HWY_INLINE void sweep(const DepthwiseRow& row, const auto& visit) {
  if constexpr (Taps > 1) {
    if (row.run_length < Taps) return sweep<(Taps > 3 ? Taps - 2 : Taps - 1)>(row, visit);
    if (row.stride == 2) return sweep_row<Taps, 2>(row, visit);
  }
  sweep_row<Taps, 1>(row, visit);
}

void depthwise(const DepthwiseRow& whole, const float* weights, Epilogue epilogue, float* result) {
  sweep(whole, [=]<class B>(const B& block) HWY_ATTR {
    const DepthwiseRow& row = block.row;
    const Vector bias = epilogue.bias != nullptr ? load_first(epilogue.bias + block.channel, block.lanes()) : zero();
    Vector sums[kCells];
    TARN_UNROLL for (Vector& sum : sums) sum = bias;
    for (const TapPlace line : row.rows) {
      for (const TapPlace run : row.runs) {
        Vector factors[B::kTaps];
        TARN_UNROLL for (int tap = 0; tap < B::kTaps; ++tap) factors[tap] =
            load(weights + (line.weights + run.weights + tap * row.tap_step + block.channel));
        block.for_each_product(line, run, [&](Vector value, int cell, int tap) TARN_INLINED {
          sums[cell] = hn::MulAdd(value, factors[tap], sums[cell]);
        });
      }
    }
    if (epilogue.ceiling) {
      TARN_UNROLL for (Vector& sum : sums) sum = rectified(sum, splat(*epilogue.ceiling));
    }
    float* const to = result + block.first * row.result_pitch + block.channel;
    TARN_UNROLL for (int cell = 0; cell < kCells; ++cell) {
      if (block.has(cell)) store_first(sums[cell], to + cell * row.result_pitch, block.lanes());
    }
  });
}

void depthwise_weight_grad(const DepthwiseRow& whole, const float* grad, float* sums) {
  sweep(whole, [=]<class B>(const B& block) HWY_ATTR {
    const DepthwiseRow& row = block.row;
    const float* const from = grad + block.first * row.result_pitch + block.channel;
    Vector grads[kCells];
    TARN_UNROLL for (int cell = 0; cell < kCells; ++cell) grads[cell] =
        block.has(cell) ? load_first(from + cell * row.result_pitch, block.lanes()) : zero();
    for (const TapPlace line : row.rows) {
      for (const TapPlace run : row.runs) {
        Vector totals[B::kTaps];
        TARN_UNROLL for (Vector& total : totals) total = zero();
        block.for_each_product(line, run, [&](Vector value, int cell, int tap) TARN_INLINED {
          totals[tap] = hn::MulAdd(value, grads[cell], totals[tap]);
        });
        TARN_UNROLL for (int tap = 0; tap < B::kTaps; ++tap) write_first(
            totals[tap], sums + (line.weights + run.weights + tap * row.tap_step + block.channel), kLanes, true);
      }
    }
  });
}

}  // namespace tarn::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tarn::cpu::simd {

void depthwise(Isa isa, const DepthwiseRow& row, const float* weights, Epilogue epilogue, float* result) {
  TARN_FOR_ISA(isa, depthwise)(row, weights, epilogue, result);
}

void depthwise_weight_grad(Isa isa, const DepthwiseRow& row, const float* grad, float* sums) {
  TARN_FOR_ISA(isa, depthwise_weight_grad)(row, grad, sums);
}

}  // namespace tarn::cpu::simd
#endif
