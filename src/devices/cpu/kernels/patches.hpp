#pragma once

#include "devices/cpu/kernels/convolution.hpp"

namespace tarn::cpu {

/// Result cells that all read the same taps.
struct PatchGroup {
  /// For each cell, where its patch starts on the canvas, and where it goes in the result.
  OffsetTable origins;
  OffsetTable targets;
  /// For each tap, where it lies from the origin, and its number in the kernel.
  OffsetTable taps;
  OffsetTable tap_numbers;
};

/// A convolution in either direction as sums over patches of a canvas. Forward there is one group. Backward, a stride
/// lets each input cell meet only some of the taps, so there is a group for each remainder, and no zero is multiplied.
struct Patches {
  Canvas canvas;
  std::vector<PatchGroup> groups;
  /// In one sample of the result.
  int64_t result_floats;
};

/// `pitch` is that of the canvas.
Patches make_patches(const op::Convolution& conv, Direction direction, int64_t pitch);

}  // namespace tarn::cpu
