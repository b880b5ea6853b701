// Separable resampling with a filter that widens as the image shrinks, so that every source pixel counts. For each
// row of the result, whole source rows are blended first, which vectorises and leaves one row for the pass along it.
#include <algorithm>
#include <cmath>

#include "data/images/image.hpp"
#include "tensor/numbers.hpp"

namespace tarn {
namespace {

double triangle(double x) { return std::max(1 - x, 0.0); }

/// The Catmull-Rom spline.
double cubic(double x) {
  if (x < 1) return (1.5 * x - 2.5) * x * x + 1;
  return x < 2 ? ((-0.5 * x + 2.5) * x - 4) * x + 2 : 0;
}

/// The source cells that make one cell of the result. It has no weights in the padding.
struct Taps {
  int64_t first = 0;
  std::vector<float> weights{};
};

/// Half of what is cut off or added. Ties go to the even number, as in torchvision's centre crop.
int64_t half_of(int64_t excess) {
  const int64_t half = excess / 2;
  return half % 2 != 0 ? half + excess % 2 : half;
}

/// The taps for the `wanted` cells in the middle of an axis that is scaled from `given` cells to `scaled`.
std::vector<Taps> taps_for(int64_t given, int64_t scaled, int64_t wanted, bool bicubic) {
  const double step = static_cast<double>(given) / static_cast<double>(scaled);
  const double widening = std::max(step, 1.0);
  const double reach = widening * (bicubic ? 2 : 1);
  std::vector<Taps> all(to_size(wanted));
  int64_t cell = half_of(scaled - wanted) - 1;
  for (Taps& taps : all) {
    if (++cell < 0 || cell >= scaled) continue;
    const double centre = (static_cast<double>(cell) + 0.5) * step;
    taps.first = std::max<int64_t>(std::llround(centre - reach), 0);
    double total = 0;
    for (int64_t at = taps.first; at < std::min<int64_t>(std::llround(centre + reach), given); ++at) {
      const double distance = std::abs(static_cast<double>(at) + 0.5 - centre) / widening;
      total += taps.weights.emplace_back(bicubic ? cubic(distance) : triangle(distance));
    }
    for (float& weight : taps.weights) weight /= static_cast<float>(total);
  }
  return all;
}

struct Size {
  int64_t width;
  int64_t height;
};

/// The size to which the whole image is scaled before its middle is taken.
Size scaled_size(const Image& image, Size wanted, const DataOptions& options) {
  if (options.resize == "stretch") return wanted;
  const bool crop = options.resize == "crop";
  if (crop) {
    const auto enlarged = [&](int64_t side) {
      return static_cast<int64_t>(static_cast<double>(side) / options.crop_fraction);
    };
    wanted = {enlarged(wanted.width), enlarged(wanted.height)};
  }
  const bool wider = image.width * wanted.height > wanted.width * image.height;
  if (wider == crop) return {std::max<int64_t>(image.width * wanted.height / image.height, 1), wanted.height};
  return {wanted.width, std::max<int64_t>(image.height * wanted.width / image.width, 1)};
}

}  // namespace

void fit_image(const Image& image, const Shape& shape, const DataOptions& options, std::span<uint8_t> sample) {
  const Size wanted{shape[2], shape[1]};
  const size_t channels = to_size(image.channels);
  const size_t cells = sample.size() / channels;
  if (image.width == wanted.width && image.height == wanted.height) {
    for (size_t c = 0; c < channels; ++c) {
      for (size_t cell = 0; cell < cells; ++cell) sample[c * cells + cell] = image.pixels[cell * channels + c];
    }
    return;
  }
  const Size scaled = scaled_size(image, wanted, options);
  const bool bicubic = options.interpolation == "bicubic";
  const std::vector<Taps> columns = taps_for(image.width, scaled.width, wanted.width, bicubic);
  std::vector<float> blended(image.row_bytes());
  size_t cell = 0;
  for (const Taps& row : taps_for(image.height, scaled.height, wanted.height, bicubic)) {
    std::ranges::fill(blended, 0.0F);
    const uint8_t* source = &image.pixels[to_size(row.first) * blended.size()];
    for (const float weight : row.weights) {
      for (float& value : blended) value += weight * static_cast<float>(*source++);
    }
    for (const Taps& column : columns) {
      for (size_t c = 0; c < channels; ++c) {
        float sum = 0.5F;
        for (size_t tap = 0; tap < column.weights.size(); ++tap) {
          sum += column.weights[tap] * blended[(to_size(column.first) + tap) * channels + c];
        }
        sample[c * cells + cell] = static_cast<uint8_t>(std::clamp(sum, 0.0F, 255.0F));
      }
      ++cell;
    }
  }
}

}  // namespace tarn
