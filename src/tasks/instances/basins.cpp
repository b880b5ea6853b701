// From flows to objects. Pixels whose flows lead to one place form a basin, and basins join unless their flows part.
// Unlike clustering where the flows end, this keeps a long object whole where a model cannot see its middle.
#include <algorithm>
#include <cmath>
#include <unordered_map>

#include "data/disjoint_sets.hpp"
#include "tasks/instances/flows.hpp"

namespace tarn {
namespace {

/// The borders between basins, with how strongly the flows on their two sides part.
class Borders {
 public:
  void add(int32_t a, int32_t b, double parting) {
    if (a == b || a == 0 || b == 0) return;
    auto& [sum, length] = borders_[static_cast<uint64_t>(std::min(a, b)) << 32 | static_cast<uint64_t>(std::max(a, b))];
    sum += parting;
    ++length;
  }

  /// Joins each basin to the neighbour from which it parts least, so a speck between two objects cannot bridge them.
  bool join_closest(DisjointSets& basins, double most_parting) const {
    std::vector closest(to_size(basins.size()), std::pair(most_parting, 0));
    for (const auto& [key, border] : borders_) {
      const auto a = static_cast<int32_t>(key >> 32);
      const auto b = static_cast<int32_t>(key & INT32_MAX);
      for (const auto& [own, other] : {std::pair(a, b), {b, a}})
        closest[to_size(own)] = std::min(closest[to_size(own)], {border.first / border.second, other});
    }
    bool has_joined = false;
    for (int32_t basin = 1; basin < basins.size(); ++basin) {
      if (const int32_t other = closest[to_size(basin)].second; other > 0) has_joined |= basins.join(basin, other);
    }
    return has_joined;
  }

 private:
  std::unordered_map<uint64_t, std::pair<double, double>> borders_;
};

ObjectMap basins_of(std::span<const FlowPixel> flows, const SpatialSize& size) {
  ObjectMap map(size);
  DisjointSets paths(flows.size());
  for (int32_t pixel = 0; pixel < paths.size(); ++pixel) {
    const auto [is_inside, down, right] = flows[to_size(pixel)];
    if (!is_inside) continue;
    const bool is_steep = std::abs(down) > std::abs(right);
    const int64_t y = std::clamp<int64_t>(pixel / map.width + (is_steep ? (down > 0 ? 1 : -1) : 0), 0, map.height - 1);
    const int64_t x = std::clamp<int64_t>(pixel % map.width + (is_steep ? 0 : (right > 0 ? 1 : -1)), 0, map.width - 1);
    if (flows[to_size(y * map.width + x)].is_inside) paths.join(pixel, static_cast<int32_t>(y * map.width + x));
  }
  map.count = paths.size();
  for (int32_t pixel = 0; pixel < paths.size(); ++pixel)
    map.numbers[to_size(pixel)] = flows[to_size(pixel)].is_inside ? paths.first_of(pixel) + 1 : 0;
  map.renumber();
  return map;
}

/// Whether any were joined.
bool join_basins(std::span<const FlowPixel> flows, ObjectMap& map) {
  constexpr double kMostParting = 0.03;
  Borders borders;
  for (size_t pixel = 0, width = to_size(map.width); pixel < flows.size(); ++pixel) {
    const int32_t own = map.numbers[pixel];
    if (own == 0) continue;
    if (pixel >= width) borders.add(own, map.numbers[pixel - width], flows[pixel].down - flows[pixel - width].down);
    if (pixel % width > 0) borders.add(own, map.numbers[pixel - 1], flows[pixel].right - flows[pixel - 1].right);
  }
  DisjointSets basins(to_size(map.count) + 1);
  if (!borders.join_closest(basins, kMostParting * FlowPixel::kUnit)) return false;
  for (int32_t& number : map.numbers) number = basins.first_of(number);
  map.renumber();
  return true;
}

/// Where a model doubts that there is an object, its flows are weak.
void drop_doubtful(std::span<const FlowPixel> flows, ObjectMap& map) {
  constexpr double kLeastFlow = 0.5;
  constexpr double kLeastArea = 10;
  std::vector<std::pair<double, double>> sums(to_size(map.count) + 1);
  for (size_t pixel = 0; pixel < flows.size(); ++pixel) {
    if (map.numbers[pixel] == 0) continue;
    auto& [flow, area] = sums[to_size(map.numbers[pixel])];
    flow += std::hypot(flows[pixel].down, flows[pixel].right) / FlowPixel::kUnit;
    ++area;
  }
  for (int32_t& number : map.numbers) {
    if (const auto [flow, area] = sums[to_size(number)]; area < kLeastArea || flow < kLeastFlow * area) number = 0;
  }
  map.renumber();
}

}  // namespace

ObjectMap find_objects(std::span<const FlowPixel> flows, const SpatialSize& size) {
  ObjectMap map = basins_of(flows, size);
  while (join_basins(flows, map)) {
  }
  drop_doubtful(flows, map);
  return map;
}

}  // namespace tarn
