#pragma once

#include <algorithm>
#include <string>
#include <string_view>

#include "data/preprocessing.hpp"

/// Work on the pixels of an Image.
namespace tarn {

/// Calls `visit` with a span of the image's numbers, in their own type.
template <class SomeImage>
auto with_numbers(SomeImage& image, const auto& visit) {
  const auto as = [&]<class T>(T /*type*/) {
    using Number = std::conditional_t<std::is_const_v<SomeImage>, const T, T>;
    return visit(std::span(reinterpret_cast<Number*>(image.pixels.data()), image.pixels.size() / sizeof(T)));
  };
  if (image.type == PixelType::Bits8) return as(uint8_t{});
  return image.type == PixelType::Bits16 ? as(uint16_t{}) : as(float{});
}

/// Rounds and clips, unless `T` is float. NaN becomes 0.
template <class T>
T stored_as(auto number) {
  if constexpr (std::is_floating_point_v<T>) {
    return static_cast<T>(number);
  } else {
    using Real = decltype(number);
    return number > 0 ? static_cast<T>(std::min<Real>(number + Real{0.5}, std::numeric_limits<T>::max())) : 0;
  }
}

int64_t bytes_of(PixelType type);
/// Throws unless a program's image has the pixels that its sizes say.
void check_image(const Image& image);
/// For example "640x480", or "640x480x30" for 30 planes.
std::string size_text(const SpatialSize& sides);

/// The spatial size of a sample of this shape, which is channels first.
SpatialSize spatial_size(const Shape& sample);
/// A sample like `model` with other channels and another spatial size.
Shape shape_like(const Shape& model, int64_t channels, const SpatialSize& sides);

/// Lays the image over "white" or "black" and drops its last channel, or with "ignore" only drops that.
void remove_alpha(Image& image, std::string_view background);
/// Appends one channel of opacity, at the image's size and depth.
Image with_alpha(const Image& image, const Image& alpha);
Image channel_of(const Image& image, int64_t channel);
/// Makes a grey image colour, or the reverse. Throws for any other change.
Image with_channels(Image image, int64_t channels);
/// The channels that the image needs: 1 if all its colours are grey.
int64_t needed_channels(const Image& image);
bool is_grey_palette(const std::vector<uint32_t>& palette);
/// Puts the palette's colours in place of the numbers.
Image without_palette(const Image& image);
/// Turns it as EXIF counts: from 1, for no change, to 8.
Image upright(Image image, int orientation);

/// The pixels in the middle, no more than `most` along each axis.
Image middle_of(const Image& image, const SpatialSize& most);

/// An image of floats from a sample, which is channels first.
Image image_of(std::span<const float> sample, int64_t channels, const SpatialSize& sides);
/// Writes an image as a sample, channels first and with values from 0 to 1.
void write_sample(const Image& image, std::span<float> sample);
std::vector<float> sample_of(const Image& image);

inline Filter filter_of(const Preprocessing& options) {
  return options.interpolation.ends_with("bicubic") ? Filter::Bicubic : Filter::Bilinear;
}
/// An image that covers one of the size `from`, for that one at the size `to`.
Image resized_along(const Image& image, const SpatialSize& from, const SpatialSize& to, Filter filter);
/// Brings an image to the size of `options.shape`, by its rules for resizing.
Image fit_image(Image image, const Preprocessing& options);

}  // namespace tarn
