#pragma once

#include "tarn/image.hpp"

namespace tarn {

/// A picture with a number for each object's pixels: from 1 without gaps, in the order of their first pixels.
struct ObjectMap {
  /// All background.
  explicit ObjectMap(const SpatialSize& size);
  /// From one channel of any numbers, or from colours. 0, NaN and black are the background. Throws for a stack.
  explicit ObjectMap(const Image& labels);

  /// Brings any `numbers` from 0 up to `count` into that order.
  void renumber();
  /// Gives a number of its own to each part of an object that touches no other part, not even by a corner.
  void separate_parts();
  /// With 16 bits, or as floats if those are too few.
  Image image() const;

  int64_t width;
  int64_t height;
  std::vector<int32_t> numbers;
  int32_t count = 0;
};

/// In pixels, of which the first reaches from 0 to 1.
struct ObjectExtent {
  double x = 0;
  double y = 0;
  int64_t area = 0;
  Box box{};
};

std::vector<ObjectExtent> measure_objects(const ObjectMap& map);

}  // namespace tarn
