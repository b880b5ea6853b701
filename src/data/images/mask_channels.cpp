#include <optional>

#include "data/images/image.hpp"
#include "tensor/fail.hpp"
#include "tensor/numbers.hpp"

namespace tarn {
namespace {

/// The number of each pixel's channel, if every pixel has just one that is not zero, and always the same value there.
std::optional<Image> from_one_hot(const Image& image) {
  Image numbers = Image::blank(image.size(), 1, image.channels <= 256 ? PixelType::Bits8 : PixelType::Float);
  float hot = 0;
  for (int64_t pixel = 0; pixel < image.pixel_count(); ++pixel) {
    int64_t found = 0;
    for (int64_t c = 0; c < image.channels; ++c) {
      const float value = image.at(pixel * image.channels + c);
      if (value == 0) continue;
      if (hot == 0) hot = value;
      if (value != hot) return std::nullopt;
      numbers.set(pixel, static_cast<float>(c));
      ++found;
    }
    if (found != 1) return std::nullopt;
  }
  return numbers;
}

/// What the opacity of a mask says beside its colours.
struct MaskLayer {
  explicit MaskLayer(const Image& image) {
    with_numbers(image, [&, colors = to_size(image.channels - 1)]<class T>(std::span<const T> numbers) {
      const T* first_visible = nullptr;
      for (const T* pixel = numbers.data(); pixel < numbers.data() + numbers.size(); pixel += colors + 1) {
        has_one_color = has_one_color && std::equal(pixel, pixel + colors, numbers.data());
        if (pixel[colors] == 0) {
          has_transparent = true;
          continue;
        }
        if (first_visible == nullptr) first_visible = pixel;
        shows_one_color = shows_one_color && std::equal(pixel, pixel + colors, first_visible);
        shows_one_opacity = shows_one_opacity && pixel[colors] == first_visible[colors];
        shows_black = shows_black || std::all_of(pixel, pixel + colors, [](T value) { return value == 0; });
      }
      shows_any = first_visible != nullptr;
    });
  }

  bool has_one_color = true;
  bool has_transparent = false;
  /// These are about the pixels that are not wholly transparent.
  bool shows_any = false;
  bool shows_one_color = true;
  bool shows_one_opacity = true;
  bool shows_black = false;
};

/// Transparent pixels are the background, whatever colour they hide.
Image without_transparency(Image image) {
  const MaskLayer layer(image);
  const int64_t colors = image.channels - 1;
  // tifffile and Pillow mark the last of four one-hot channels as opacity too.
  if (auto numbers = layer.has_transparent ? from_one_hot(image) : std::nullopt; numbers && colors == 3)
    return std::move(*numbers);
  if (layer.shows_one_color && (!layer.shows_one_opacity || (layer.shows_black && layer.has_transparent))) {
    Image shape = channel_of(image, colors);
    for (int64_t at = 0; layer.shows_one_opacity && at < shape.pixel_count(); ++at)
      shape.set(at, shape.at(at) != 0 ? shape.white() : 0);
    return shape;
  }
  if (layer.shows_black && layer.has_transparent)
    fail(
        "the mask has both transparent and black pixels beside other colours, so its background is in doubt. Save it "
        "without transparency.");
  // Programs that do not use the channel leave it at zero.
  const bool clears = layer.has_transparent && (layer.shows_any || layer.has_one_color);
  for (int64_t at = 0; clears && at < image.pixel_count() * image.channels; at += image.channels) {
    for (int64_t c = 0; c < colors && image.at(at + colors) == 0; ++c) image.set(at + c, 0);
  }
  remove_alpha(image, "ignore");
  return image;
}

/// The same numbers as bytes, if they all fit.
std::optional<Image> as_color_bytes(const Image& image) {
  Image bytes = Image::blank(image.size(), image.channels);
  for (int64_t at = 0; at < image.pixel_count() * image.channels; ++at) {
    bytes.set(at, image.at(at));
    if (bytes.at(at) != image.at(at)) return std::nullopt;
  }
  return bytes;
}

}  // namespace

Image as_mask(Image image) {
  if (image.has_alpha) image = without_transparency(std::move(image));
  // Three one-hot channels stay colours here, since only all masks together tell the two apart.
  if (image.channels == 1 || (image.channels == 3 && image.type == PixelType::Bits8)) return image;
  if (needed_channels(image) == 1) return channel_of(image, 0);
  if (auto mask = image.channels == 3 ? as_color_bytes(image) : from_one_hot(image)) return std::move(*mask);
  fail(
      "the mask has {} channels, but is neither 8-bit colour nor one-hot, with exactly one channel set in each pixel. "
      "Save the number of each pixel's class.",
      image.channels);
}

}  // namespace tarn
