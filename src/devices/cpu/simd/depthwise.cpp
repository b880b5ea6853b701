// Depthwise convolution, with channels across the lanes. A few positions of a row stay in registers, so each source
// position is loaded once for all the taps of a run.

#include "devices/cpu/simd/depthwise.hpp"

#include "devices/cpu/simd/lookahead.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "devices/cpu/simd/depthwise.cpp"
#include <hwy/foreach_target.h>

#include "devices/cpu/simd/vectors-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tarn::cpu::simd::HWY_NAMESPACE {

/// Some positions and one vector of channels. A `Whole` block has all of both, and only its rim may lie in the padding.
template <int Taps, int Stride, int Positions, bool Whole>
struct Block {
  const DepthwiseRow& row;
  Range positions;
  int64_t channel;

  static constexpr int kTaps = Taps;
  static constexpr int kPositions = Positions;
  static constexpr int64_t kLeastLanes = Whole ? kLanes : 1;
  /// The source positions that a run reads, and how many at either end are the rim.
  static constexpr int kSpan = (Positions - 1) * Stride + Taps;
  static constexpr int kRim = Taps / 2;

  HWY_INLINE int64_t lanes() const { return Whole ? kLanes : row.channels - channel; }
  HWY_INLINE bool has(int position) const { return Whole || position < positions.size(); }
  HWY_INLINE int64_t step() const { return Taps == 1 ? row.stride : 1; }
  /// The source's columns, counted from a run's first.
  HWY_INLINE Range columns(TapPlace run) const {
    const int64_t start = positions.first * row.stride + run.source;
    return {row.columns.first - start, row.columns.end - start};
  }

  HWY_INLINE bool fits() const {
    const auto has_padding_in_rim = [&](TapPlace run) {
      return columns(run).first <= kRim && columns(run).end > (kSpan - 1 - kRim) * step();
    };
    return !Whole || (positions.size() == Positions && std::ranges::all_of(row.runs, has_padding_in_rim));
  }

  /// Calls `visit(where the weights are, for_each_product)` for each run of each source row. The second calls
  /// `use(source vector, position, tap)`.
  HWY_INLINE void for_each_run(const auto& visit) const {
    const int64_t pitch = step() * row.pitch;
    for (const TapPlace run : row.runs) {
      const Range inside = columns(run);
      const int64_t start = (positions.first * row.stride + run.source) * row.pitch + channel;
      for (const TapPlace line : row.rows) {
        visit(line.weights + run.weights + channel, [&](const auto& use) TARN_INLINED {
          const float* from = row.source + (line.source + start);
          TARN_UNROLL for (int j = 0; j < kSpan; ++j, from += pitch) {
            if ((!Whole || j < kRim) && HWY_UNLIKELY(j * step() < inside.first)) continue;
            if ((!Whole || j >= kSpan - kRim) && HWY_UNLIKELY(j * step() >= inside.end)) continue;
            const Vector value = load_first(from, lanes());
            TARN_UNROLL for (int tap = j % Stride; tap < Taps; tap += Stride) {
              if (tap <= j && (j - tap) / Stride < Positions) use(value, (j - tap) / Stride, tap);
            }
          }
        });
      }
    }
  }
};

/// Visits the blocks of some positions, for the channels from `first_channel` on, and returns where it stopped.
template <class B, class Visit>
HWY_NOINLINE HWY_FLATTEN int64_t visit_channels(const DepthwiseRow& shared, Range positions, int64_t first_channel,
                                                const Visit visit) {
  const DepthwiseRow row = shared;  // which no store can change
  B block{row, positions, first_channel};
  if (!block.fits()) return first_channel;
  Lookahead& wishes = lookahead;
  for (; block.channel + B::kLeastLanes <= row.channels; block.channel += kLanes) {
    wishes.fetch(B::kPositions);
    visit(block);
  }
  return block.channel;
}

/// Blocks of seven and eight positions add up to the usual widths, and to any from 42 on.
template <int Taps, int Stride>
HWY_INLINE void visit_row(const DepthwiseRow& row, const auto& visit) {
  for (int64_t first = row.positions.first; first < row.positions.end;) {
    const int64_t left = row.positions.end - first;
    const Range positions{first, first + std::min<int64_t>(left % 7 == 0 ? 7 : 8, left)};
    int64_t done = 0;
    if constexpr (HWY_TARGET != HWY_SSSE3) {  // there, whole blocks would gain a fiftieth of a step for 60 KB
      done = positions.size() == 7 ? visit_channels<Block<Taps, Stride, 7, true>>(row, positions, 0, visit)
                                   : visit_channels<Block<Taps, Stride, 8, true>>(row, positions, 0, visit);
    }
    if (done < row.channels) visit_channels<Block<Taps, Stride, 8, false>>(row, positions, done, visit);
    first = positions.end;
  }
}

template <int Taps = 7>
HWY_INLINE void visit_blocks(const DepthwiseRow& row, const auto& visit) {
  if constexpr (Taps > 1) {
    if (row.run_length < Taps) return visit_blocks<(Taps > 3 ? Taps - 2 : Taps - 1)>(row, visit);
    if (row.stride == 2) return visit_row<Taps, 2>(row, visit);
  }
  visit_row<Taps, 1>(row, visit);
}

void depthwise(const DepthwiseRow& whole, const float* weights, Epilogue epilogue, float* result) {
  visit_blocks(whole, [=]<class B>(const B& block) HWY_ATTR {
    const DepthwiseRow& row = block.row;
    const Vector bias = epilogue.bias != nullptr ? load_first(epilogue.bias + block.channel, block.lanes()) : zero();
    Vector sums[B::kPositions];
    TARN_UNROLL for (Vector& sum : sums) sum = bias;
    block.for_each_run([&](int64_t taps, const auto& for_each_product) TARN_INLINED {
      Vector factors[B::kTaps];
      TARN_UNROLL for (int tap = 0; tap < B::kTaps; ++tap) factors[tap] = load(weights + (taps + tap * row.tap_step));
      for_each_product([&](Vector value, int position, int tap)
                           TARN_INLINED { sums[position] = hn::MulAdd(value, factors[tap], sums[position]); });
    });
    if (epilogue.ceiling) {
      TARN_UNROLL for (Vector& sum : sums) sum = rectified(sum, splat(*epilogue.ceiling));
    }
    float* const to = result + block.positions.first * row.result_pitch + block.channel;
    TARN_UNROLL for (int position = 0; position < B::kPositions; ++position) {
      if (block.has(position)) store_first(sums[position], to + position * row.result_pitch, block.lanes());
    }
  });
}

void depthwise_weight_grad(const DepthwiseRow& whole, const float* grad, float* sums) {
  visit_blocks(whole, [=]<class B>(const B& block) HWY_ATTR {
    const DepthwiseRow& row = block.row;
    const float* const from = grad + block.positions.first * row.result_pitch + block.channel;
    Vector grads[B::kPositions];
    TARN_UNROLL for (int position = 0; position < B::kPositions; ++position) grads[position] =
        block.has(position) ? load_first(from + position * row.result_pitch, block.lanes()) : zero();
    block.for_each_run([&](int64_t taps, const auto& for_each_product) TARN_INLINED {
      Vector totals[B::kTaps];
      TARN_UNROLL for (int tap = 0; tap < B::kTaps; ++tap) totals[tap] = zero();
      for_each_product([&](Vector value, int position, int tap)
                           TARN_INLINED { totals[tap] = hn::MulAdd(value, grads[position], totals[tap]); });
      TARN_UNROLL for (int tap = 0; tap < B::kTaps; ++tap)
          write_first(totals[tap], sums + (taps + tap * row.tap_step), kLanes, true);
    });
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
