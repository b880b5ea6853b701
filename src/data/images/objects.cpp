#include "data/images/objects.hpp"

#include <cmath>
#include <unordered_map>

#include "data/disjoint_sets.hpp"
#include "data/images/pixels.hpp"
#include "tensor/fail.hpp"

namespace tarn {

ObjectMap::ObjectMap(const SpatialSize& size) : width(size[2]), height(size[1]) {
  if (size[0] > 1) fail("has {} pages, but objects are found in one picture", size[0]);
  numbers.resize(to_size(width * height));
}

ObjectMap::ObjectMap(const Image& labels) : ObjectMap(labels.size()) {
  std::unordered_map<double, int32_t> known{{0.0, 0}};
  with_numbers(labels, [&, channels = to_size(labels.channels)](auto values) {
    double last = 0;
    for (size_t pixel = 0; pixel < numbers.size(); ++pixel) {
      double value = 0;
      for (const auto part : values.subspan(pixel * channels, channels)) value = 256 * value + part;
      if (std::isnan(value) || value == 0)
        value = 0;
      else if (value < 0 || value != std::floor(value))
        fail("has the value {:g}, which is no object's number", value);
      else
        numbers[pixel] = value == last ? numbers[pixel - 1] : known.try_emplace(value, known.size()).first->second;
      last = value;
    }
  });
  count = static_cast<int32_t>(known.size()) - 1;
}

void ObjectMap::renumber() {
  std::vector<int32_t> new_numbers(to_size(std::exchange(count, 0)) + 1);
  for (int32_t& number : numbers) {
    if (number > 0 && new_numbers[to_size(number)] == 0) new_numbers[to_size(number)] = ++count;
    number = new_numbers[to_size(number)];
  }
}

void ObjectMap::separate_parts() {
  DisjointSets parts(numbers.size());
  for (int32_t pixel = 0; pixel < parts.size(); ++pixel) {
    if (numbers[to_size(pixel)] == 0) continue;
    for (const auto& [up, right] : {std::pair(0, -1), {1, -1}, {1, 0}, {1, 1}}) {
      const int64_t other = pixel - up * width + right;
      const int64_t column = pixel % width + right;
      if (other >= 0 && column >= 0 && column < width && numbers[to_size(other)] == numbers[to_size(pixel)])
        parts.join(pixel, static_cast<int32_t>(other));
    }
  }
  for (int32_t pixel = 0; int32_t & number : numbers) number = (parts.first_of(pixel++) + 1) * (number > 0 ? 1 : 0);
  count = parts.size();
  renumber();
}

Image ObjectMap::image() const {
  if (count > 1 << 24) fail("{} objects are past the limit of {}", count, 1 << 24);
  Image labels = Image::blank({1, height, width}, 1, count <= UINT16_MAX ? PixelType::Bits16 : PixelType::Float);
  with_numbers(labels, [&]<class T>(std::span<T> values) {
    std::ranges::transform(numbers, values.begin(), [](int32_t number) { return static_cast<T>(number); });
  });
  return labels;
}

std::vector<ObjectExtent> measure_objects(const ObjectMap& map) {
  std::vector<ObjectExtent> objects(to_size(map.count), {.box = {HUGE_VAL, HUGE_VAL, 0, 0}});
  for (int64_t pixel = 0; pixel < std::ssize(map.numbers); ++pixel) {
    if (map.numbers[to_size(pixel)] == 0) continue;
    auto& [x, y, area, box] = objects[to_size(map.numbers[to_size(pixel)] - 1)];
    const int64_t row = pixel / map.width;
    const auto left = static_cast<double>(pixel % map.width);
    const auto top = static_cast<double>(row);
    box = {std::min(box.left, left), std::min(box.top, top), std::max(box.right, left + 1), top + 1};
    x += (left + 0.5 - x) / static_cast<double>(++area);
    y += (top + 0.5 - y) / static_cast<double>(area);
  }
  return objects;
}

}  // namespace tarn
