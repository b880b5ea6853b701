#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "tarn/data.hpp"

namespace tarn {

/// Rows from the top, of pixels with one byte per channel: grey or RGB, and then perhaps alpha.
struct Image {
  static constexpr int64_t kMaxSide = 65535;
  static constexpr int64_t kMaxPixels = 128'000'000;

  int64_t width = 0;
  int64_t height = 0;
  int64_t channels = 0;
  /// How to turn it upright, as EXIF counts: from 1, for no change, to 8.
  int orientation = 1;
  std::vector<uint8_t> pixels{};

  /// Sets the size, or throws if it is past a limit. The pixels are left to the decoder.
  void set_size(int64_t new_width, int64_t new_height, int64_t new_channels);
  /// Adds a row. Memory is touched only as far as a file really has pixels.
  uint8_t* add_row();
  size_t row_bytes() const { return static_cast<size_t>(width * channels); }
};

/// Each throws an Error that gives the cause but not the file.
Image decode_jpeg(std::span<const uint8_t> file);
Image decode_png(std::span<const uint8_t> file);
Image decode_bmp(std::span<const uint8_t> file);

/// The orientation in a block of EXIF data, which starts with its byte order; 1 if it has none.
int exif_orientation(std::span<const uint8_t> exif);

bool has_image_extension(const std::filesystem::path& path);
/// Whether a file has such an extension, or else starts like an image that can be decoded.
bool is_image_file(const std::filesystem::path& path);

/// Throws if this build cannot decode JPEG and PNG.
void require_image_decoders();

/// Brings an upright image to `shape`, which has as many channels, and writes it channels first.
void fit_image(const Image& image, const Shape& shape, const DataOptions& options, std::span<uint8_t> sample);

/// Throws unless images can be read as samples of `options.shape`, and returns that.
Shape image_shape(const DataOptions& options);

/// Decodes a file and writes it as a sample. Errors name the file.
void read_image(const std::filesystem::path& path, const DataOptions& options, std::span<uint8_t> sample);

}  // namespace tarn
