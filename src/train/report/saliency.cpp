// Where a classifier looked, by occlusion (Zeiler and Fergus): that needs no gradient, and suits any model.

#include <algorithm>
#include <numeric>

#include "data/images/pixels.hpp"
#include "predict/inference.hpp"
#include "tensor/numbers.hpp"
#include "train/report/parts.hpp"

namespace tarn::html {
namespace {

/// Puts each channel's mean in a part of a sample.
void cover(std::span<float> sample, int64_t channels, const Region& part) {
  const size_t pixels = sample.size() / to_size(channels);
  for (size_t first = 0; first < sample.size(); first += pixels) {
    const std::span<float> plane = sample.subspan(first, pixels);
    const float mean = std::reduce(plane.begin(), plane.end()) / static_cast<float>(pixels);
    part.for_each_pixel([&](int64_t /*own*/, int64_t pixel) { plane[to_size(pixel)] = mean; });
  }
}

/// How much more a model's outputs speak for its prediction than for the truth.
float margin_of(const Array& output, const Mistake& mistake) {
  const std::span<const float> scores = output.values<float>();
  if (scores.size() == 1) return mistake.prediction == 1 ? scores[0] : -scores[0];
  return scores[to_size(mistake.prediction)] - scores[to_size(mistake.label)];
}

}  // namespace

Image saliency(const Job& job, Inference& inference, std::span<const float> sample, const Shape& shape,
               const Mistake& mistake, int64_t windows) {
  constexpr int64_t kAtOnce = 16;
  constexpr int64_t kShownSide = 48;
  const SpatialSize size = spatial_size(shape);
  const bool is_signal = shape.rank() == 2;
  // Each window covers two cells along each axis.
  const int64_t down = is_signal ? 1 : windows;
  const int64_t across = is_signal ? kAtOnce : windows;
  const auto edge = [&](int64_t cell, size_t axis) {
    return std::min(cell * size[axis] / (axis == 2 ? across + 1 : (is_signal ? 1 : down + 1)), size[axis]);
  };
  std::vector<float> margins;
  std::vector<float> batch;
  for (int64_t window = 0; window < down * across; ++window) {
    const auto [y, x] = std::lldiv(window, across);
    batch.insert(batch.end(), sample.begin(), sample.end());
    cover(std::span(batch).last(sample.size()), shape[0],
          {{0, edge(y, 1), edge(x, 2)}, {size[0], edge(y + 2, 1) - edge(y, 1), edge(x + 2, 2) - edge(x, 2)}, size});
    if ((window + 1) % kAtOnce != 0) continue;
    for (const NamedArrays& outputs : inference.outputs(std::exchange(batch, {})))
      margins.push_back(margin_of(outputs.at(job.network.output_names().front()), mistake));
  }
  std::vector<float> sorted = margins;
  std::ranges::sort(sorted);
  const float usual = sorted[sorted.size() / 2];
  Image cells = Image::blank({1, is_signal ? 1 : down + 1, across + 1}, 1, PixelType::Float);
  for (int64_t window = 0; window < down * across; ++window) {
    Region{{0, window / across, window % across}, {1, 2, 2}, cells.size()}.for_each_pixel([&](int64_t, int64_t cell) {
      cells.set(cell, cells.at(cell) + std::max(usual - margins[to_size(window)], 0.0F));
    });
  }
  const int64_t longest = std::max(size[1], size[2]);
  const Image heat = resize(cells, ceil_div(kShownSide * size[2], longest), ceil_div(kShownSide * size[1], longest));
  const float most = std::max(std::ranges::max(sample_of(heat)), 1e-9F);
  Image veil{heat.width, heat.height, 4};
  for (int64_t pixel = 0; pixel < heat.pixel_count(); ++pixel)
    veil.pixels.insert(veil.pixels.end(), {25, 35, 95, stored_as<uint8_t>(190 * (1 - heat.at(pixel) / most))});
  return veil;
}

}  // namespace tarn::html
