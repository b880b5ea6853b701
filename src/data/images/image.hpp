#pragma once

#include <optional>

#include "data/images/pixels.hpp"

/// Image files.
namespace tarn {

constexpr std::string_view kImageFormats = "JPEG, PNG, BMP, TIFF or WebP";

/// An image as its file holds it.
struct Decoded : Image {
  /// Sets the size, or throws if it is past a limit. The pixels are left to the decoder.
  void set_size(int64_t new_width, int64_t new_height, int64_t new_channels);
  /// Adds a row. Memory is touched only as far as a file really has pixels.
  uint8_t* add_row();
  size_t row_bytes() const { return static_cast<size_t>(width * channels * bytes_of(type)); }

  /// How to turn it upright, as EXIF counts.
  int orientation = 1;
  /// Whether the colours have been multiplied by the opacity.
  bool is_premultiplied = false;
  /// Whether the file is from a program that marks any last band as opacity.
  bool alpha_may_be_data = false;
  /// Whether the palette only tints counts, as in fluorescence microscopy.
  bool has_lookup_table = false;
  /// Whether its pages are channels alone, or run through both depth and time.
  bool is_no_volume = false;
  bool is_lossy = false;
  /// The value that marks pixels with no data.
  std::optional<double> no_data{};
  /// The opacity that was taken out of the pixels, unless all were opaque.
  std::optional<Image> removed_alpha{};
};

/// What an image is read as. A mask keeps the numbers and the palette of its file.
enum class ImageUse : uint8_t { Picture, Mask };

/// Each throws an Error that gives the cause but not the file.
Decoded decode_image(std::span<const uint8_t> file, ImageUse use);
Decoded decode_jpeg(std::span<const uint8_t> file, ImageUse use);
Decoded decode_png(std::span<const uint8_t> file, ImageUse use);
Decoded decode_bmp(std::span<const uint8_t> file, ImageUse use);
Decoded decode_tiff(std::span<const uint8_t> file, ImageUse use);
Decoded decode_webp(std::span<const uint8_t> file, ImageUse use);

/// The bytes of a file. PNG takes a single plane of whole numbers, with up to four channels.
std::vector<uint8_t> encode_png(const Image& image);
std::vector<uint8_t> encode_tiff(const Image& image);

constexpr std::string_view kExifPrefix{"Exif\0\0", 6};
/// The orientation in a block of EXIF data, with or without that prefix; 1 if it has none.
int exif_orientation(std::span<const uint8_t> exif);

bool has_image_extension(const std::filesystem::path& path);
/// Whether a file has such an extension, or else starts like an image that can be decoded.
bool is_image_file(const std::filesystem::path& path);

/// Throws if this build cannot decode images.
void require_image_decoders();

/// Throws unless images can be read as samples of `options.shape`, and returns that.
Shape image_shape(const Preprocessing& options);

/// Reads a file at its own size. With `channels` of 0 it keeps its own. Errors name the file, here and below.
Decoded read_picture(const std::filesystem::path& path, int64_t channels, std::string_view background);
/// Gives one channel of numbers, with NaN where the file has no data, or else 8-bit colours.
Decoded read_mask(const std::filesystem::path& path);
/// Reads a file in the shape of `options.shape`.
Image read_fitted(const std::filesystem::path& path, const Preprocessing& options);

/// For a picture whose last channel is marked as opacity: lays it over the background, or keeps that channel if it is
/// a band of data or the model has as many `channels`. Throws if the model has no room for such a band.
void settle_alpha(Decoded& image, int64_t channels, std::string_view background);
/// Brings a mask of any channels to one channel of numbers, or to 8-bit colours. It may be one-hot, or be drawn on a
/// transparent background. Throws if it is neither.
Image as_mask(Image image);

/// Throws if a picture holds NaN, its file's `declared` mark or a customary one, unless that mark is just a black or a
/// white border.
void check_has_data(const Image& image, std::optional<double> declared = std::nullopt);

/// Puts NaN in a mask's pixels of the `declared` value. Zero is left, since such files mean the background by it.
void mark_no_data(Image& mask, double declared);

// Files that hold one picture, signal or volume of any size: images, .npy arrays, and tables of signals.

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

/// Writes a .npy file with `axes` spatial axes.
void write_array(const std::filesystem::path& path, const Image& image, int axes, ChannelAxis channel_axis);

/// The file itself, or all such files in and below a folder, in the order of their names. Throws if there are none.
std::vector<std::filesystem::path> list_image_files(const std::filesystem::path& path,
                                                    const Preprocessing& options = Preprocessing());

/// What a sample of such files shows.
struct FileSurvey {
  /// For images, 3 if any has colour, and otherwise 1.
  int64_t channels = 1;
  /// The median of width over height.
  double aspect = 1;
};
FileSurvey survey_files(const std::vector<std::filesystem::path>& files, const Preprocessing& options);

}  // namespace tarn
