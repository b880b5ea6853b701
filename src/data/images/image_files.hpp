#pragma once

#include "data/images/image.hpp"

/// Files that hold one picture, signal or volume of any size: images, and .npy arrays.
namespace tarn {

/// Where an array has its channels.
enum class ChannelAxis : uint8_t { None, First, Last };

struct ImageFile {
  Image image;
  /// Empty for an image file.
  std::optional<ChannelAxis> channel_axis{};
  /// The opacity that reading removed, upright and in one channel, unless every pixel was opaque.
  std::optional<Image> alpha{};
};

/// Reads a file for a model with the axes of `options.shape`. With `channels` of 0 it keeps its own.
ImageFile read_image_file(const std::filesystem::path& path, const Preprocessing& options, int64_t channels);
/// Gives one channel of numbers, with NaN where there is no data, or else 8-bit colours.
Image read_mask_file(const std::filesystem::path& path, const Preprocessing& options);

/// Writes a .npy file with `axes` axes of cells.
void write_array(const std::filesystem::path& path, const Image& image, int axes, ChannelAxis channel_axis);

/// The file itself, or all such files in and below a folder, in the order of their names. Throws if there are none.
std::vector<std::filesystem::path> list_image_files(const std::filesystem::path& path);

/// What a sample of such files shows.
struct FileSurvey {
  /// For images, 3 if any has colour, and otherwise 1.
  int64_t channels = 1;
  /// The median of width over height.
  double aspect = 1;
};
FileSurvey survey_files(const std::vector<std::filesystem::path>& files, const Preprocessing& options);

}  // namespace tarn
