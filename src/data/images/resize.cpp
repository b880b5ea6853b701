// Separable resampling with a filter that widens as the image shrinks, so that every source pixel counts. For each
// row of the result, whole source rows are blended first, which vectorises and leaves one row for the pass along it.
#include <algorithm>
#include <cmath>

#include "data/images/pixels.hpp"
#include "graph/filter_taps.hpp"
#include "tensor/fail.hpp"
#include "tensor/numbers.hpp"

namespace tarn {
namespace {

/// Pillow computes in whole multiples of one over this, which doubles hold exactly.
constexpr double kPillowUnit = 1 << 22;

/// Half of what is cut off or added. Ties go to the even number, as in torchvision's centre crop.
int64_t half_of(int64_t excess) {
  const int64_t half = excess / 2;
  return half % 2 != 0 ? half + excess % 2 : half;
}

/// The taps for the `wanted` pixels in the middle of an axis that is scaled from `given` pixels to `scaled`.
/// Those in the padding have no weights.
template <class Real>
std::vector<Taps<Real>> taps_for(int64_t given, int64_t scaled, int64_t wanted, Filter filter) {
  const double step = static_cast<double>(given) / static_cast<double>(scaled);
  std::vector<Taps<Real>> all(to_size(wanted));
  int64_t pixel = half_of(scaled - wanted) - 1;
  for (Taps<Real>& taps : all) {
    if (++pixel < 0 || pixel >= scaled) continue;
    taps = filter == Filter::Nearest || given == scaled
               ? Taps<Real>{static_cast<int64_t>((static_cast<double>(pixel) + 0.5) * step), {1}}
               : filter_taps<Real>(given, scaled, pixel, filter == Filter::Bicubic);
    if constexpr (std::is_same_v<Real, double>) {
      for (double& weight : taps.weights) weight = std::round(weight * kPillowUnit) / kPillowUnit;
    }
  }
  return all;
}

struct Size {
  int64_t width;
  int64_t height;
};

/// The size to which the whole image is scaled before its middle is taken.
Size scaled_size(const Image& image, Size wanted, const Preprocessing& options) {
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

/// The `wanted` middle of the image when it is `scaled`.
template <class Real = float>
Image resampled(const Image& image, Size scaled, Size wanted, Filter filter) {
  Image result = Image::blank({image.planes, wanted.height, wanted.width}, image.channels, image.type);
  result.has_alpha = image.has_alpha;
  if (filter == Filter::Nearest) result.palette = image.palette;
  const size_t channels = to_size(image.channels);
  const std::vector<Taps<Real>> rows = taps_for<Real>(image.height, scaled.height, wanted.height, filter);
  const std::vector<Taps<Real>> columns = taps_for<Real>(image.width, scaled.width, wanted.width, filter);
  std::vector<Real> blended(to_size(image.width) * channels);
  with_numbers(image, [&]<class T>(std::span<const T> numbers) {
    auto* target = reinterpret_cast<T*>(result.pixels.data());
    for (int64_t y = 0; y < image.planes * wanted.height; ++y) {
      const Taps<Real>& row = rows[to_size(y % wanted.height)];
      std::ranges::fill(blended, Real{0});
      const T* source = &numbers[to_size(y / wanted.height * image.height + row.first) * blended.size()];
      for (const Real weight : row.weights) {
        for (Real& value : blended) value += weight * static_cast<Real>(*source++);
      }
      for (const Taps<Real>& column : columns) {
        for (size_t c = 0; c < channels; ++c) {
          // Starting from a half rounds whole numbers.
          Real sum = std::is_integral_v<T> ? Real{0.5} : 0;
          for (size_t tap = 0; tap < column.weights.size(); ++tap) {
            sum += column.weights[tap] * blended[(to_size(column.first) + tap) * channels + c];
          }
          *target++ = static_cast<T>(std::is_integral_v<T> ? std::clamp<Real>(sum, 0, image.white()) : sum);
        }
      }
    }
  });
  return result;
}

}  // namespace

Image resize(const Image& image, int64_t width, int64_t height, Filter filter) {
  check_image(image);
  if (!image.palette.empty() && filter != Filter::Nearest) fail("a mask can be resized only with Filter::Nearest");
  return resampled(image, {width, height}, {width, height}, filter);
}

Image resized_along(const Image& image, const SpatialSize& from, const SpatialSize& to, Filter filter) {
  const auto along = [&](size_t axis) { return std::max<int64_t>(image.size()[axis] * to[axis] / from[axis], 1); };
  return resize(image, along(2), along(1), filter);
}

Image fit_image(Image image, const Preprocessing& options) {
  const Size wanted{options.shape.at(2), options.shape.at(1)};
  // timm enlarges and crops even an image that fits.
  const bool is_pillow = options.interpolation.starts_with("pillow");
  if (!is_pillow && image.width == wanted.width && image.height == wanted.height) return image;
  const Size scaled = scaled_size(image, wanted, options);
  if (!is_pillow) return resampled(image, scaled, wanted, filter_of(options));
  // Pillow goes along the rows first, and rounds what that gives.
  image = resampled<double>(image, {scaled.width, image.height}, {wanted.width, image.height}, filter_of(options));
  return resampled<double>(image, {wanted.width, scaled.height}, wanted, filter_of(options));
}

}  // namespace tarn
