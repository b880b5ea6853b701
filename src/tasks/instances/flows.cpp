#include "tasks/instances/flows.hpp"

#include <algorithm>
#include <cmath>
#include <queue>

#include "tensor/numbers.hpp"

namespace tarn {
namespace {

/// Solves the eikonal equation within each object, by fast marching.
class Marcher {
 public:
  explicit Marcher(const ObjectMap& objects) : times(objects.numbers.size(), INFINITY), objects_(objects) {}

  /// The pixels above and below, and left and right, if they are of the same object, and otherwise the pixel itself.
  std::array<int64_t, 4> around(int64_t pixel) const {
    const int64_t width = objects_.width;
    std::array others{pixel - width, pixel + width, pixel - (pixel % width > 0 ? 1 : 0),
                      pixel + (pixel % width + 1 < width ? 1 : 0)};
    for (int64_t& other : others) {
      if (other < 0 || other >= std::ssize(times) ||
          objects_.numbers[to_size(other)] != objects_.numbers[to_size(pixel)])
        other = pixel;
    }
    return others;
  }

  void reach(int64_t pixel, float time) {
    if (time < times[to_size(pixel)]) front_.emplace(-(times[to_size(pixel)] = time), pixel);
  }

  /// `cost(pixel)` is the time that it takes to cross one.
  void march(const auto& cost) {
    while (!front_.empty()) {
      const auto [earliness, pixel] = front_.top();
      front_.pop();
      if (-earliness > times[to_size(pixel)]) continue;
      for (const int64_t next : around(pixel)) {
        if (times[to_size(next)] <= -earliness) continue;
        const auto [above, below, left, right] = around(next);
        const float a = std::min(times[to_size(above)], times[to_size(below)]);
        const float b = std::min(times[to_size(left)], times[to_size(right)]);
        const float step = cost(next);
        reach(next, std::abs(a - b) < step ? (a + b + std::sqrt(2 * step * step - (a - b) * (a - b))) / 2
                                           : std::min(a, b) + step);
      }
    }
  }

  std::vector<float> times;

 private:
  const ObjectMap& objects_;
  std::priority_queue<std::pair<float, int64_t>> front_;
};

/// Each pixel's distance to the edge of its object. The picture's border is an edge too.
std::vector<float> depths_in(const ObjectMap& objects) {
  Marcher marcher(objects);
  for (int64_t pixel = 0; pixel < std::ssize(objects.numbers); ++pixel) {
    if (objects.numbers[to_size(pixel)] == 0) continue;
    if (const auto open = std::ranges::count(marcher.around(pixel), pixel); open > 0)
      marcher.reach(pixel, open > 1 ? 0.7F : 1);
  }
  marcher.march([](int64_t /*pixel*/) { return 1.0F; });
  return std::move(marcher.times);
}

/// For each object, a pixel that is near its centroid, and deep within it.
std::vector<int64_t> middles_of(const ObjectMap& objects, std::span<const float> depths) {
  const std::vector<ObjectExtent> extents = measure_objects(objects);
  std::vector<double> least(extents.size(), HUGE_VAL);
  std::vector<int64_t> middles(extents.size());
  for (int64_t pixel = 0; pixel < std::ssize(depths); ++pixel) {
    if (objects.numbers[to_size(pixel)] == 0) continue;
    const size_t object = to_size(objects.numbers[to_size(pixel)] - 1);
    const int64_t row = pixel / objects.width;
    const double away = std::hypot(static_cast<double>(pixel % objects.width) + 0.5 - extents[object].x,
                                   static_cast<double>(row) + 0.5 - extents[object].y) -
                        0.9 * depths[to_size(pixel)];
    if (away < least[object]) std::tie(least[object], middles[object]) = std::pair(away, pixel);
  }
  return middles;
}

}  // namespace

// A flow is the quickest way to the middle, where depth gives speed. So it leaves the edge of a long object first, and
// those that lie side by side part.
void write_flows(ObjectMap objects, std::span<float> maps) {
  objects.separate_parts();
  const std::vector<float> depths = depths_in(objects);
  Marcher marcher(objects);
  for (const int64_t middle : middles_of(objects, depths)) marcher.reach(middle, 0);
  marcher.march([&](int64_t pixel) { return 1 / depths[to_size(pixel)]; });
  for (size_t pixel = 0, pixels = depths.size(); pixel < pixels; ++pixel) {
    maps[pixel] = objects.numbers[pixel] > 0 ? 1 : 0;
    if (!std::isfinite(marcher.times[pixel])) continue;
    std::array<float, 4> times{};
    std::ranges::transform(marcher.around(static_cast<int64_t>(pixel)), times.begin(), [&](int64_t other) {
      return marcher.times[to_size(other)] + (to_size(other) == pixel ? 0.5F : 0);
    });
    const float length = std::max(std::hypot(times[0] - times[1], times[2] - times[3]), 1e-6F);
    maps[pixels + pixel] = (times[0] - times[1]) / length;
    maps[2 * pixels + pixel] = (times[2] - times[3]) / length;
  }
}

}  // namespace tarn
