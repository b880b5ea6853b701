#pragma once

#include "graph/operation.hpp"
#include "tarn/augmentation.hpp"

/// The random choices of the augmentation that the device carries out. Each depends only on its key.
namespace tarn {

/// Whether `options` flip, shift or erase.
bool moves_pixels(const Augmentation& options);

ops::SampleChange draw_change(const Augmentation& options, const Shape& sample, uint64_t key);

/// The share of a sample in its mix with another, from the distribution Beta(alpha, alpha).
float draw_mix(double alpha, uint64_t key);

}  // namespace tarn
