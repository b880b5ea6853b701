#pragma once

#include <span>

#include "tarn/image.hpp"

namespace tarn {

struct SimilaritySum {
  double sum = 0;
  double windows = 0;
};

/// The structural similarity (SSIM) of Wang and others, for values from 0 to 1, in each window of 7x7 pixels that fits.
/// The samples are channels first, and their planes count apart.
SimilaritySum structural_similarity(std::span<const float> a, std::span<const float> b, const SpatialSize& sides);

}  // namespace tarn
