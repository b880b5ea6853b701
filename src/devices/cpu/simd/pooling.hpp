#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "devices/cpu/range.hpp"
#include "devices/cpu/simd/isa.hpp"

namespace tarn::cpu::simd {

/// For each position of a result, the positions of a source that it is made from. Positions with the same pattern share
/// its taps. Offsets count elements, so they include the channels.
struct Stencil {
  struct Position {
    int32_t base;
    int32_t first_tap;
    int32_t end_tap;
  };
  struct Tap {
    /// From the position's base.
    int32_t offset;
    /// Within the window, as a mask holds it.
    int32_t number;
    /// For an average.
    float weight;
  };

  std::vector<Position> positions;
  std::vector<Tap> taps;
  int64_t channels = 0;
};

enum class StencilRule : uint8_t {
  /// The first maximum or NaN. Writes its tap number to the mask, if there is one.
  Max,
  /// The same, and then ReLU.
  RectifiedMax,
  WeightedSum,
  /// The sum of the sources whose mask, which has the source's shape, holds the tap's number.
  MaskedSum,
  /// The last of those, or zero.
  MaskedLast,
  /// The source under the tap that the mask, which has the result's shape, holds. Zero if there is none.
  Pick,
};

/// One sample's operands.
struct StencilOperands {
  const float* source;
  float* result;
  /// uint8, or for Max and MaskedSum int32 if `wide_mask`.
  void* mask = nullptr;
  bool wide_mask = false;
  /// The result positions to compute, as far as there are any.
  Range positions{0, INT64_MAX};
};

void apply_stencil(Isa isa, StencilRule rule, const Stencil& stencil, const StencilOperands& operands);

}  // namespace tarn::cpu::simd
