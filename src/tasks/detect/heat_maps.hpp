#pragma once

#include "tarn/task.hpp"

/// Between boxes and the channels that DetectionLoss describes. Boxes are in the pixels of the model's input.
namespace tarn {

/// Gives each box a warm spot around its middle, in whose positions it is the box to predict.
void write_heat_maps(const OutputSpec& spec, std::span<const Box> boxes, std::span<float> target);

/// A box for each peak of at least `min_score`, within `image`, without duplicates and with the most confident first.
std::vector<Box> find_boxes(const OutputSpec& spec, std::span<const float> output, const SpatialSize& image,
                            double min_score);

}  // namespace tarn
