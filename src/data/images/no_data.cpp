// Values that mark pixels with no data, as in maps of heights and satellite images.
#include <cmath>
#include <limits>

#include "data/images/image.hpp"
#include "tensor/fail.hpp"

namespace tarn {
namespace {

/// The extremes of an image's numbers apart from a mark, and the count of that mark.
struct RangeBeside {
  RangeBeside(const Image& image, float mark) {
    with_numbers(image, [&](auto numbers) {
      for (const float number : numbers) {
        if (number == mark) {
          ++marked;
        } else {
          low = std::min(low, number);
          high = std::max(high, number);
        }
      }
    });
  }

  int64_t marked = 0;
  float low = std::numeric_limits<float>::infinity();
  float high = -low;
};

/// As the image's own numbers have it. A double past the range of floats is its end.
float as_mark(double declared) {
  return static_cast<float>(
      std::clamp<double>(declared, std::numeric_limits<float>::lowest(), std::numeric_limits<float>::max()));
}

[[noreturn]] void refuse_no_data(float mark) {
  fail(
      "it holds the no-data value {}, which would pass for a measurement. Fill those pixels in, as gdal_fillnodata "
      "does, or crop them away.",
      mark);
}

/// Arrays have no place to declare a mark, and many tools drop the tag.
void check_customary_marks(const Image& image) {
  constexpr float kPastAnyMeasurement = 1e30F;
  const RangeBeside all(image, std::numeric_limits<float>::quiet_NaN());
  if (all.low < -kPastAnyMeasurement) refuse_no_data(all.low);
  if (all.high > kPastAnyMeasurement) refuse_no_data(all.high);
  for (const float mark : {-9999.0F, -32767.0F, -32768.0F, -99999.0F}) {
    if (all.low == mark && RangeBeside(image, mark).low > mark / 4) refuse_no_data(mark);
  }
}

}  // namespace

void check_has_data(const Image& image, std::optional<double> declared) {
  for (int64_t at = 0; image.type == PixelType::Float && at < image.pixel_count() * image.channels; ++at) {
    if (!std::isfinite(image.at(at))) fail("it holds NaN or infinity. Fill in the pixels that have no data.");
  }
  if (declared && image.type != PixelType::Bits8) {
    const float mark = as_mark(*declared);
    const RangeBeside range(image, mark);
    // Zero is a black border, except far below a single band's values, as among the heights of a plateau.
    const bool is_far = image.channels == 1 && range.low < range.high && range.low > 4 * (range.high - range.low);
    if (range.marked > 0 && (mark != 0 || is_far)) refuse_no_data(mark);
  }
  if (image.type == PixelType::Float) check_customary_marks(image);
}

void mark_no_data(Image& mask, double declared) {
  const float mark = as_mark(declared);
  if (mark == 0 || mask.channels != 1 || RangeBeside(mask, mark).marked == 0) return;
  Image marked = Image::blank(mask.size(), 1, PixelType::Float);
  marked.palette = mask.palette;
  for (int64_t at = 0; at < mask.pixel_count(); ++at) marked.set(at, mask.at(at) == mark ? NAN : mask.at(at));
  mask = std::move(marked);
}

}  // namespace tarn
