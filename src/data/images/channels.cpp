// What the channels of a picture or a mask stand for. A file's mark does not settle whether its last channel is
// opacity, so the values are asked too.
#include "data/images/image.hpp"
#include "tensor/fail.hpp"
#include "tensor/numbers.hpp"

namespace tarn {
namespace {

/// What the last channel of an image says beside the others, its colours.
struct AlphaSurvey {
  explicit AlphaSurvey(const Image& image) {
    with_numbers(image, [&, white = image.white(),
                         colors = to_size(image.channels - 1)]<class T>(std::span<const T> numbers) {
      const T* first_visible = nullptr;
      for (const T* pixel = numbers.data(); pixel < numbers.data() + numbers.size(); pixel += colors + 1) {
        const float alpha = pixel[colors];
        opaque += alpha == white ? 1 : 0;
        largest = std::max(largest, alpha);
        bounds_colors = bounds_colors && std::all_of(pixel, pixel + colors, [&](T value) { return value <= alpha; });
        has_one_color = has_one_color && std::equal(pixel, pixel + colors, numbers.data());
        if (alpha == 0) continue;
        if (visible++ == 0) first_visible = pixel;
        shows_one_color = shows_one_color && std::equal(pixel, pixel + colors, first_visible);
        shows_one_opacity = shows_one_opacity && pixel[colors] == first_visible[colors];
        shows_black = shows_black || std::all_of(pixel, pixel + colors, [](T value) { return value == 0; });
      }
    });
    is_unused = visible == 0 && !has_one_color;
  }

  int64_t visible = 0;
  int64_t opaque = 0;
  float largest = 0;
  /// Whether no colour exceeds its pixel's opacity, as premultiplied ones cannot.
  bool bounds_colors = true;
  bool has_one_color = true;
  /// Programs that do not use the channel leave it at zero, which would hide the whole picture.
  bool is_unused = false;
  /// These are about the pixels that are not wholly transparent.
  bool shows_one_color = true;
  bool shows_one_opacity = true;
  bool shows_black = false;
};

/// Real opacity is full for most of what shows, while a band such as near infrared hardly ever saturates.
bool is_band_of_data(const Decoded& image, const AlphaSurvey& alpha) {
  if (alpha.visible == 0 || (image.is_premultiplied && alpha.bounds_colors)) return false;
  if (image.alpha_may_be_data) return 2 * alpha.opaque < alpha.visible;
  return image.type == PixelType::Bits16 && alpha.largest < image.white() / 4;
}

void undo_premultiplying(Image& image) {
  with_numbers(image, [white = double{image.white()}, step = to_size(image.channels)]<class T>(std::span<T> numbers) {
    for (size_t at = 0; at < numbers.size(); at += step) {
      const double alpha = numbers[at + step - 1];
      for (size_t c = at; alpha > 0 && c + 1 < at + step; ++c) numbers[c] = stored_as<T>(numbers[c] * white / alpha);
    }
  });
}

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

/// Transparent pixels are the background, whatever colour they hide.
Image without_transparency(Image image) {
  const AlphaSurvey alpha(image);
  const bool has_transparent = alpha.visible < image.pixel_count();
  const int64_t colors = image.channels - 1;
  // tifffile and Pillow mark the last of four one-hot channels as opacity too.
  if (auto numbers = has_transparent ? from_one_hot(image) : std::nullopt; numbers && colors == 3)
    return std::move(*numbers);
  if (alpha.shows_one_color && (!alpha.shows_one_opacity || (alpha.shows_black && has_transparent))) {
    Image shape = channel_of(image, colors);
    for (int64_t at = 0; alpha.shows_one_opacity && at < shape.pixel_count(); ++at)
      shape.set(at, shape.at(at) != 0 ? shape.white() : 0);
    return shape;
  }
  if (alpha.shows_black && has_transparent)
    fail(
        "the mask has both transparent and black pixels beside other colours, so its background is in doubt. Save it "
        "without transparency.");
  const bool clears = has_transparent && !alpha.is_unused;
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

void settle_alpha(Decoded& image, int64_t channels, std::string_view background) {
  const AlphaSurvey alpha(image);
  const bool is_data = is_band_of_data(image, alpha);
  if (channels == image.channels || (is_data && channels == 0 && background != "ignore")) {
    image.has_alpha = !is_data && !image.is_premultiplied;
    return;
  }
  if (is_data && background != "ignore") {
    fail(
        "its last band is marked as opacity, but holds data. Give model.input {} channels, or set data.alpha = "
        "\"ignore\" to drop it.",
        image.channels);
  }
  if (is_data || alpha.is_unused || alpha.opaque == image.pixel_count()) return remove_alpha(image, "ignore");
  image.removed_alpha = channel_of(image, image.channels - 1);
  if (image.is_premultiplied) undo_premultiplying(image);
  remove_alpha(image, background);
}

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
