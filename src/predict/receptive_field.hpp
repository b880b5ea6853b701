#pragma once

#include "predict/job.hpp"

namespace tarn {

/// What it takes to cut an image into tiles that a model cannot tell from the whole.
struct ReceptiveField {
  /// The pixels that all strides together make one.
  SpatialSize stride{1, 1, 1};
  /// How far beyond such a block its outputs read.
  SpatialSize reach{};
  /// The floats in the largest tensor, for each pixel of the input.
  double widest = 1;
  /// Whether an output depends on the whole image, as through instance norm, global pooling or attention.
  bool is_global = false;
};

/// Follows the recorded operations, so it holds for a program's own layers too.
ReceptiveField receptive_field(const Job& job);

}  // namespace tarn
