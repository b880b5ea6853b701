#pragma once

#include "data/images/objects.hpp"

/// Between objects and the three maps that a model gives for them. As in Cellpose, the first says whether a pixel lies
/// in an object, and the others hold its flow: the way down and right that leads to the middle of that.
namespace tarn {

/// The maps must start as zeros.
void write_flows(ObjectMap objects, std::span<float> maps);

/// A pixel of those maps, small enough to keep for a whole image.
struct FlowPixel {
  static constexpr float kUnit = 100;

  bool is_inside = false;
  int8_t down = 0;
  int8_t right = 0;
};

/// Takes time and memory by the pixels, however many objects there are.
ObjectMap find_objects(std::span<const FlowPixel> flows, const SpatialSize& size);

}  // namespace tarn
