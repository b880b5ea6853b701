#pragma once

#include <cmath>

#include "data/values/kind.hpp"
#include "support/helpers.hpp"

/// Images for the tasks with a target for each pixel.
namespace tarn::test {

/// Patches of the classes 0 to 2, with no symmetry.
inline Image blob_mask(const SpatialSize& sides, int64_t seed) {
  Image mask = Image::blank(sides, 1);
  for (int64_t cell = 0; cell < mask.pixel_count(); ++cell) {
    const int64_t row = cell / mask.width;
    const int64_t plane = row / mask.height;
    const double level = std::sin(static_cast<double>(cell % mask.width + 3 * seed) / 3.1) +
                         std::cos(static_cast<double>(row % mask.height + 2 * plane + seed) / 2.3);
    mask.set(cell, level < -0.5 ? 0.0F : (level < 0.6 ? 1.0F : 2.0F));
  }
  return mask;
}

/// A grey image in which each class has its own brightness.
inline Image shades_of(const Image& mask, PixelType type = PixelType::Bits8) {
  Image image = Image::blank(mask.size(), 1, type);
  for (int64_t cell = 0; cell < mask.pixel_count(); ++cell)
    image.set(cell, image.white() * (0.2F + 0.3F * mask.at(cell)));
  return image;
}

inline Example pair_of(AnyValue input, AnyValue target, double noise = 0) {
  return {{{"input", std::move(input)}, {"target", std::move(target)}}, noise};
}

inline void write_below(const std::filesystem::path& file, const Image& image) {
  std::filesystem::create_directories(file.parent_path());
  write_image(file, image);
}

/// Six images of different sizes in "images", and their masks in "masks".
inline void write_blobs(const TemporaryFolder& folder, const std::function<Image(Image, int64_t)>& saved_as = {}) {
  for (int64_t i = 0; i < 6; ++i) {
    const Image mask = blob_mask({1, 17 + i, 26 - 2 * i}, i);
    const std::string name = "cell" + std::to_string(i) + ".png";
    write_below(folder / "images" / name, shades_of(mask));
    write_below(folder / "masks" / name, saved_as ? saved_as(mask, i) : mask);
  }
}

}  // namespace tarn::test
