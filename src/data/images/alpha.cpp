// A file's mark does not settle whether its last channel is opacity, so the values are asked too.
#include "data/images/image.hpp"

#include "tensor/fail.hpp"
#include "tensor/numbers.hpp"

namespace tarn {
namespace {

struct AlphaCounts {
  explicit AlphaCounts(const Image& image) {
    with_numbers(image, [&, white = image.white(), step = to_size(image.channels)](auto numbers) {
      for (size_t at = 0; at < numbers.size(); at += step) {
        const float alpha = numbers[at + step - 1];
        visible += alpha != 0 ? 1 : 0;
        opaque += alpha == white ? 1 : 0;
        largest = std::max(largest, alpha);
        for (size_t c = 0; c + 1 < step; ++c) {
          bounds_colors = bounds_colors && numbers[at + c] <= alpha;
          has_one_color = has_one_color && numbers[at + c] == numbers[c];
        }
      }
    });
  }

  int64_t visible = 0;
  int64_t opaque = 0;
  float largest = 0;
  /// Whether no colour exceeds its pixel's opacity, as premultiplied ones cannot.
  bool bounds_colors = true;
  bool has_one_color = true;
};

/// Real opacity is full for most of what shows, while a band such as near infrared hardly ever saturates.
bool is_band_of_data(const Decoded& image, const AlphaCounts& counts) {
  if (counts.visible == 0 || (image.is_premultiplied && counts.bounds_colors)) return false;
  if (image.alpha_may_be_data) return 2 * counts.opaque < counts.visible;
  return image.type == PixelType::Bits16 && counts.largest < image.white() / 4;
}

void undo_premultiplying(Image& image) {
  with_numbers(image, [white = double{image.white()}, step = to_size(image.channels)]<class T>(std::span<T> numbers) {
    for (size_t at = 0; at < numbers.size(); at += step) {
      const double alpha = numbers[at + step - 1];
      for (size_t c = at; alpha > 0 && c + 1 < at + step; ++c) numbers[c] = stored_as<T>(numbers[c] * white / alpha);
    }
  });
}

}  // namespace

void settle_alpha(Decoded& image, int64_t channels, std::string_view background) {
  const AlphaCounts counts(image);
  const bool is_data = is_band_of_data(image, counts);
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
  // Programs that do not use the channel leave it at zero, which would hide the whole picture.
  const bool is_unused = counts.visible == 0 && !counts.has_one_color;
  if (is_data || is_unused || counts.opaque == image.pixel_count()) return remove_alpha(image, "ignore");
  image.removed_alpha = channel_of(image, image.channels - 1);
  if (image.is_premultiplied) undo_premultiplying(image);
  remove_alpha(image, background);
}

}  // namespace tarn
