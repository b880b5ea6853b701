#pragma once

#include "devices/cpu/simd/pooling.hpp"

namespace tarn::cpu::simd {

/// A stencil of one channel, as runs of evenly spaced positions that share their taps.
struct PlaneStencil {
  struct Run {
    Stencil::Position first;
    /// Where the first position lies in the result.
    int32_t result;
    int32_t count;
  };

  std::vector<Run> runs;
  std::vector<Stencil::Tap> taps;
  /// The distance between the positions of a run. One of the two is 1.
  int32_t source_step = 1;
  int32_t result_step = 1;
};

/// As `apply_stencil`, but only for Max, WeightedSum and MaskedSum on all positions, and with no wide mask.
void apply_to_plane(Isa isa, StencilRule rule, const PlaneStencil& stencil, const StencilOperands& operands);

}  // namespace tarn::cpu::simd
