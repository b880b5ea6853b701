#pragma once

#include <cmath>
#include <random>

#include "support/blobs.hpp"

/// Pictures for separating objects, and for finding defects.
namespace tarn::test {

/// Discs in a grid of 12 pixels, which touch their neighbours. Their numbers have gaps.
inline Image disc_labels(const SpatialSize& size, int64_t seed) {
  std::mt19937 random(static_cast<unsigned>(seed));
  Image labels = Image::blank(size, 1, PixelType::Bits16);
  for (int64_t top = 0, number = 0; top + 12 <= size[1]; top += 12) {
    for (auto left = static_cast<int64_t>(random() % 6); left + 12 <= size[2]; left += 12) {
      number += 3;
      for (int64_t at = random() % 4 == 0 ? 144 : 0; at < 144; ++at) {
        const int64_t row = at / 12;
        if (std::hypot(static_cast<double>(row) - 5.5, static_cast<double>(at % 12) - 5.5) < 6.5)
          labels.set((top + row) * size[2] + left + at % 12, static_cast<float>(number));
      }
    }
  }
  return labels;
}

/// All are equally bright, so only their shapes show where one ends.
inline Image discs_of(const Image& labels) {
  Image image = Image::blank(labels.size(), 1);
  for (int64_t pixel = 0; pixel < image.pixel_count(); ++pixel) image.set(pixel, labels.at(pixel) > 0 ? 200 : 30);
  return image;
}

/// Upright stripes with noise. A defect is a square of level ones, from 8 to 16 on both axes.
inline Image striped_part(int64_t seed, bool has_defect = false, const SpatialSize& size = {1, 32, 32}) {
  std::mt19937 random(static_cast<unsigned>(seed));
  Image image = Image::blank(size, 1);
  for (int64_t pixel = 0; pixel < image.pixel_count(); ++pixel) {
    const int64_t y = pixel / size[2];
    const int64_t x = pixel % size[2];
    const int64_t across = has_defect && y / 8 == 1 && x / 8 == 1 ? y : x;
    image.set(pixel, static_cast<float>(60 + across / 2 % 2 * 120 + static_cast<int64_t>(random() % 30)));
  }
  return image;
}

}  // namespace tarn::test
