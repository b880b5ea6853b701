// Pooling and its gradients, with channels across the lanes. Both directions gather: each result position is computed
// in registers from a short list of source positions and written once, so nothing is zeroed first and the order of
// every sum is fixed. So a position's last vector may overlap the one before it, in place of a masked tail.

#include "devices/cpu/simd/pooling.hpp"

#include <array>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "devices/cpu/simd/pooling.cpp"
#include <hwy/foreach_target.h>

#include "devices/cpu/simd/vectors-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tarn::cpu::simd::HWY_NAMESPACE {

using Taps = std::span<const Stencil::Tap>;

template <class Tag, class Mask>
struct Rules {
  using Values = hn::Vec<Tag>;
  static constexpr Tag kValues{};
  static constexpr hn::RebindToSigned<Tag> kNumbers{};
  static constexpr hn::Rebind<Mask, Tag> kStored{};

  static HWY_INLINE Values max(auto taps, const float* source, Mask* mask) {
    Values best = hn::LoadU(kValues, source + taps.front().offset);
    auto winner = hn::Set(kNumbers, taps.front().number);
#pragma GCC unroll 3
    for (const Stencil::Tap& tap : taps.template subspan<1>()) {
      const Values value = hn::LoadU(kValues, source + tap.offset);
      const auto wins = hn::AndNot(hn::Le(value, best), hn::Eq(best, best));
      best = hn::IfThenElse(wins, value, best);
      winner = hn::IfThenElse(hn::RebindMask(kNumbers, wins), hn::Set(kNumbers, tap.number), winner);
    }
    if (mask == nullptr) return best;
    if constexpr (sizeof(Mask) == 1) {
      hn::StoreU(hn::DemoteTo(kStored, winner), kStored, mask);
    } else {
      hn::StoreU(winner, kStored, mask);
    }
    return best;
  }

  static HWY_INLINE Values weighted_sum(Taps taps, const float* source) {
    Values sum = hn::Zero(kValues);
    for (const Stencil::Tap& tap : taps) {
      sum = hn::MulAdd(hn::LoadU(kValues, source + tap.offset), hn::Set(kValues, tap.weight), sum);
    }
    return sum;
  }

  static HWY_INLINE auto load_numbers(const Mask* mask) {
    if constexpr (sizeof(Mask) == 1) {
      return hn::PromoteTo(kNumbers, hn::LoadU(kStored, mask));
    } else {
      return hn::LoadU(kStored, mask);
    }
  }

  template <StencilRule Rule>
  static HWY_INLINE Values masked(Taps taps, const float* source, const Mask* mask) {
    Values sum = hn::Zero(kValues);
    for (const Stencil::Tap& tap : taps) {
      const auto winners = load_numbers(Rule == StencilRule::Pick ? mask : mask + tap.offset);
      const auto won = hn::RebindMask(kValues, hn::Eq(winners, hn::Set(kNumbers, tap.number)));
      const Values value = hn::LoadU(kValues, source + tap.offset);
      sum = Rule == StencilRule::MaskedSum ? sum + hn::IfThenElseZero(won, value) : hn::IfThenElse(won, value, sum);
    }
    return sum;
  }

  template <StencilRule Rule>
  HWY_FLATTEN static void run(const Stencil& stencil, const StencilOperands& operands) {
    constexpr auto kWidth = static_cast<int64_t>(hn::MaxLanes(kValues));
    const int64_t channels = stencil.channels;
    const Stencil::Tap* const all_taps = stencil.taps.data();
    const float* const source = operands.source;
    float* const result = operands.result;
    auto* const mask = static_cast<Mask*>(operands.mask);
    const Range positions = operands.positions.within({0, std::ssize(stencil.positions)});
    int64_t start = positions.first * channels;
    const auto compute = [&](auto taps, int64_t base) HWY_ATTR {
      for (int64_t next = 0; next < channels; next += kWidth) {
        const int64_t c = std::min(next, channels - kWidth);
        Values value;
        if constexpr (Rule == StencilRule::WeightedSum) {
          value = sum_pairwise(Taps(taps), [=](Taps few) HWY_ATTR { return weighted_sum(few, source + base + c); });
        } else if constexpr (Rule == StencilRule::MaskedSum) {
          value = sum_pairwise(
              Taps(taps), [=](Taps few) HWY_ATTR { return masked<Rule>(few, source + base + c, mask + base + c); });
        } else if constexpr (Rule == StencilRule::MaskedLast || Rule == StencilRule::Pick) {
          value = masked<Rule>(taps, source + base + c, mask + (Rule == StencilRule::Pick ? start : base) + c);
        } else {
          value = max(taps, source + base + c, mask != nullptr ? mask + start + c : nullptr);
          if (Rule == StencilRule::RectifiedMax) value = hn::IfThenZeroElse(hn::Lt(value, hn::Zero(kValues)), value);
        }
        hn::StoreU(value, kValues, result + start + c);
      }
    };
    // A 2x2 window has four taps forward and one backward. A copy of that many stays in registers.
    constexpr size_t kUsual = Rule == StencilRule::MaskedSum || Rule == StencilRule::MaskedLast ? 1 : 4;
    for (const Stencil::Position position :
         std::span(stencil.positions.data() + positions.first, stencil.positions.data() + positions.end)) {
      const Taps taps(all_taps + position.first_tap, all_taps + position.end_tap);
      if (taps.size() == kUsual) {
        std::array<Stencil::Tap, kUsual> copy;
        TARN_UNROLL for (size_t i = 0; i < kUsual; ++i) copy[i] = taps[i];
        compute(std::span<const Stencil::Tap, kUsual>(copy), position.base);
      } else {
        compute(taps, position.base);
      }
      start += channels;
    }
  }
};

/// Takes the widest vector that the channels fill.
template <size_t Width>
void apply_at_width(StencilRule rule, const Stencil& stencil, const StencilOperands& operands) {
  if constexpr (Width > 1) {
    if (stencil.channels < static_cast<int64_t>(Width))
      return apply_at_width<(Width > 4 ? Width / 2 : 1)>(rule, stencil, operands);
  }
  using Narrow = Rules<hn::CappedTag<float, Width>, uint8_t>;
  using Wide = Rules<hn::CappedTag<float, Width>, int32_t>;
  using enum StencilRule;
  if (rule == WeightedSum) return Narrow::template run<WeightedSum>(stencil, operands);
  if (rule == RectifiedMax) return Narrow::template run<RectifiedMax>(stencil, operands);
  if (rule == MaskedLast) return Narrow::template run<MaskedLast>(stencil, operands);
  if (rule == Pick) return Narrow::template run<Pick>(stencil, operands);
  if (rule == Max) return (operands.wide_mask ? Wide::template run<Max> : Narrow::template run<Max>)(stencil, operands);
  (operands.wide_mask ? Wide::template run<MaskedSum> : Narrow::template run<MaskedSum>)(stencil, operands);
}

void apply_stencil(StencilRule rule, const Stencil& stencil, const StencilOperands& operands) {
  apply_at_width<kLanes>(rule, stencil, operands);
}

}  // namespace tarn::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tarn::cpu::simd {

void apply_stencil(Isa isa, StencilRule rule, const Stencil& stencil, const StencilOperands& operands) {
  TARN_FOR_ISA(isa, apply_stencil)(rule, stencil, operands);
}

}  // namespace tarn::cpu::simd
#endif
