#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <span>
#include <vector>

namespace tarn {

class Tensor;

enum class PixelType : uint8_t { Bits8, Bits16, Float };

/// Planes, height and width. A picture has one plane, and a signal one row.
using SpatialSize = std::array<int64_t, 3>;

/// A picture, a signal or a volume as files and cameras hold it: rows from the top, with a pixel's channels together.
struct Image {
  static constexpr int64_t kMaxSide = 65535;
  static constexpr int64_t kMaxPixels = 128'000'000;

  /// All black.
  static Image blank(const SpatialSize& sides, int64_t channels, PixelType type = PixelType::Bits8);
  /// A copy of a frame of grey or RGB bytes. `row_bytes` is the distance between its rows, if they are padded.
  static Image from_frame(std::span<const uint8_t> frame, int64_t width, int64_t height, int64_t channels,
                          int64_t row_bytes = 0);

  SpatialSize size() const { return {planes, height, width}; }
  int64_t pixel_count() const { return planes * height * width; }
  /// 255, 65535 or 1.
  float white() const;
  /// The number at a position among all numbers.
  float at(int64_t position) const;
  /// Whole numbers are rounded, and kept from 0 to `white()`.
  void set(int64_t position, float number);

  int64_t width = 0;
  int64_t height = 0;
  int64_t channels = 0;
  /// The bytes of the numbers, in this machine's order.
  std::vector<uint8_t> pixels{};
  PixelType type = PixelType::Bits8;
  int64_t planes = 1;
  /// For a mask, the colour that shows each number, as 0xRRGGBB.
  std::vector<uint32_t> palette{};
  /// Whether the last channel is opacity, and not a band of data.
  bool has_alpha = false;
};

/// An object in a picture. Pixel 0 reaches from 0 to 1.
struct Box {
  double area() const { return (right - left) * (bottom - top); }

  double left = 0;
  double top = 0;
  double right = 0;
  double bottom = 0;
  /// Its class, from 0.
  int64_t label = 0;
  /// How sure a model is of it.
  double score = 1;
  /// In a target: it covers many objects, and what is found in it counts neither way.
  bool is_crowd = false;
  /// In a target: it trains, but counts in no score, whether it is found or not.
  bool is_difficult = false;
};

/// Reads a JPEG, PNG, BMP, TIFF or WebP file, upright, over white and at its own depth. The pages of a TIFF become
/// planes. `channels` makes it grey or colour; 0 leaves it as it is.
Image read_image(const std::filesystem::path& path, int64_t channels = 0);

/// Writes a .png or a .tif file. Only TIFF holds floats and planes.
void write_image(const std::filesystem::path& path, const Image& image);

/// A batch of `[N, 1 or 3, height, width]`, with values from 0 to 1, as one 8-bit picture. By default it is square.
Image image_grid(const Tensor& batch, int64_t columns = 0);

enum class Filter : uint8_t { Nearest, Bilinear, Bicubic };

/// Resizes each plane. A mask needs `Filter::Nearest`.
Image resize(const Image& image, int64_t width, int64_t height, Filter filter = Filter::Bilinear);

}  // namespace tarn
