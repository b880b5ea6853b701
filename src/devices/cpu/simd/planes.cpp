// Pooling of one channel and its gradients, with the positions of a row across the lanes. The loops go over runs,
// vectors and taps. At stride 2 a tap is two loads and a blend, which leaves the lanes shuffled; they are put in order
// once per result, not once per tap. The last vector of a run overlaps the one before it, in place of a masked tail.

#include "devices/cpu/simd/planes.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "devices/cpu/simd/planes.cpp"
#include <hwy/foreach_target.h>

#include "devices/cpu/simd/vectors-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tarn::cpu::simd::HWY_NAMESPACE {

/// The distance between the source positions of neighbouring lanes.
enum class Spacing : uint8_t { One, Two, Any };

template <size_t Width, Spacing Apart>
struct RunLanes {
  static constexpr hn::CappedTag<float, Width> kValues{};
  static constexpr hn::CappedTag<int32_t, Width> kInts{};
  static constexpr hn::CappedTag<uint8_t, Width> kBytes{};
  using Values = hn::Vec<hn::CappedTag<float, Width>>;

  /// Touches no memory past the last lane's position.
  static HWY_INLINE Values read(const float* from, int32_t step) {
    if constexpr (Apart == Spacing::One) return hn::LoadU(kValues, from);
    if constexpr (Apart == Spacing::Two)
      return hn::OddEven(hn::LoadU(kValues, from + Width - 1), hn::LoadU(kValues, from));
    return hn::GatherIndex(kValues, from, hn::Iota(kInts, 0) * hn::Set(kInts, step));
  }

  template <class Tag>
  static HWY_INLINE hn::Vec<Tag> in_order(Tag tag, hn::Vec<Tag> lanes) {
    if constexpr (Apart == Spacing::Two) {
      return hn::ConcatLowerLower(tag, hn::ConcatOdd(tag, lanes, lanes), hn::ConcatEven(tag, lanes, lanes));
    }
    return lanes;
  }

  static HWY_INLINE Values maximum(std::span<const Stencil::Tap> taps, const float* from, int32_t step, uint8_t* mask) {
    Values best = read(from + taps[0].offset, step);
    auto winner = hn::Set(kInts, taps[0].number);
    for (size_t i = 1; i < taps.size(); ++i) {
      const Values rival = read(from + taps[i].offset, step);
      const auto is_beaten = hn::AndNot(hn::Le(rival, best), hn::Eq(best, best));
      winner = hn::IfThenElse(hn::RebindMask(kInts, is_beaten), hn::Set(kInts, taps[i].number), winner);
      best = hn::IfThenElse(is_beaten, rival, best);
    }
    if (mask != nullptr) hn::StoreU(hn::DemoteTo(kBytes, in_order(kInts, winner)), kBytes, mask);
    return best;
  }

  template <StencilRule Rule>
  static HWY_INLINE Values sum(std::span<const Stencil::Tap> taps, const float* from, int32_t step,
                               const uint8_t* mask) {
    Values total = hn::Zero(kValues);
    for (const Stencil::Tap& tap : taps) {
      const Values term = read(from + tap.offset, step);
      if constexpr (Rule == StencilRule::WeightedSum) {
        total = hn::MulAdd(term, hn::Set(kValues, tap.weight), total);
      } else {
        const auto winner = hn::PromoteTo(kInts, hn::LoadU(kBytes, mask + tap.offset));
        total = total + hn::IfThenElseZero(hn::RebindMask(kValues, hn::Eq(winner, hn::Set(kInts, tap.number))), term);
      }
    }
    return total;
  }

  static HWY_INLINE void write(Values values, float* to, int64_t step) {
    if (step == 1) return hn::StoreU(values, kValues, to);
    HWY_ALIGN float lanes[Width];
    hn::Store(values, kValues, lanes);
    TARN_UNROLL
    for (int64_t lane = 0; lane < int64_t{Width}; ++lane) to[lane * step] = lanes[lane];
  }
};

/// Takes the widest vector that the run fills.
template <StencilRule Rule, Spacing Apart, size_t Width>
HWY_INLINE void apply_to_run(const PlaneStencil& stencil, PlaneStencil::Run run, const StencilOperands& operands) {
  constexpr auto kWidth = static_cast<int64_t>(Width);
  if constexpr (Width > 1) {
    if (run.count < kWidth) return apply_to_run<Rule, Apart, (Width > 4 ? Width / 2 : 1)>(stencil, run, operands);
  }
  using Lanes = RunLanes<Width, (Width > 1 ? Apart : Spacing::One)>;
  const std::span taps(stencil.taps.data() + run.first.first_tap, stencil.taps.data() + run.first.end_tap);
  auto* const mask = static_cast<uint8_t*>(operands.mask);
  for (int64_t next = 0; next < run.count; next += kWidth) {
    const int64_t position = std::min(next, run.count - kWidth);
    const int64_t source = run.first.base + position * stencil.source_step;
    const int64_t result = run.result + position * stencil.result_step;
    uint8_t* const own_mask = mask != nullptr ? mask + (Rule == StencilRule::Max ? result : source) : nullptr;
    const auto sum = [=, from = operands.source + source, step = stencil.source_step](auto few)
                         HWY_ATTR { return Lanes::template sum<Rule>(few, from, step, own_mask); };
    const auto values = Rule == StencilRule::Max
                            ? Lanes::maximum(taps, operands.source + source, stencil.source_step, own_mask)
                            : sum_pairwise(taps, sum);
    Lanes::write(Lanes::in_order(Lanes::kValues, values), operands.result + result, stencil.result_step);
  }
}

template <StencilRule Rule, Spacing Apart>
void apply_to_runs(const PlaneStencil& stencil, StencilOperands operands) {
  for (const PlaneStencil::Run run : stencil.runs) apply_to_run<Rule, Apart, kLanes>(stencil, run, operands);
}

template <StencilRule Rule>
void apply_spaced(const PlaneStencil& stencil, const StencilOperands& operands) {
  if (stencil.source_step == 1) return apply_to_runs<Rule, Spacing::One>(stencil, operands);
  if (stencil.source_step == 2) return apply_to_runs<Rule, Spacing::Two>(stencil, operands);
  apply_to_runs<Rule, Spacing::Any>(stencil, operands);
}

void apply_to_plane(StencilRule rule, const PlaneStencil& stencil, const StencilOperands& operands) {
  if (rule == StencilRule::Max) return apply_spaced<StencilRule::Max>(stencil, operands);
  if (rule == StencilRule::WeightedSum) return apply_spaced<StencilRule::WeightedSum>(stencil, operands);
  apply_to_runs<StencilRule::MaskedSum, Spacing::One>(stencil, operands);
}

}  // namespace tarn::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tarn::cpu::simd {

void apply_to_plane(Isa isa, StencilRule rule, const PlaneStencil& stencil, const StencilOperands& operands) {
  TARN_FOR_ISA(isa, apply_to_plane)(rule, stencil, operands);
}

}  // namespace tarn::cpu::simd
#endif
