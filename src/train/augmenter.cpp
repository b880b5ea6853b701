#include "train/batcher.hpp"

#include <algorithm>
#include <cmath>

#include "graph/random.hpp"
#include "tensor/numbers.hpp"

namespace tarn {

bool moves_pixels(const Augmentation& options) { return options.flip || options.shift > 0 || options.cutout > 0; }

ops::SampleChange draw_change(const Augmentation& options, const Shape& sample, uint64_t key) {
  auto draw = [key, count = uint64_t{0}](int64_t choices) mutable {
    return static_cast<int64_t>(random::derive(key, count++) % to_size(choices));
  };
  ops::SampleChange change;
  change.flip = draw(2) == 1 && options.flip ? 1 : 0;
  const int64_t hole = draw(2) * options.cutout;
  for (size_t axis = 0; axis < 3; ++axis) {
    const int own_axis = static_cast<int>(axis) + sample.rank() - 3;
    const int64_t size = own_axis > 0 ? sample[own_axis] : 1;
    const int64_t most = std::min(options.shift, size - 1);
    const int64_t hole_first = draw(size) - hole / 2;
    change.hole_first[axis] = static_cast<int32_t>(hole_first);
    change.hole_end[axis] = static_cast<int32_t>(std::min(hole_first + hole, size));
    change.shift[axis] = static_cast<int32_t>(draw(2 * most + 1) - most);
  }
  return change;
}

// Jöhnk's method, in logarithms so that a small alpha does not underflow. The standard library's distributions differ
// between implementations.
float draw_mix(double alpha, uint64_t key) {
  for (uint64_t count = 0;;) {
    const auto draw = [&] { return std::log(static_cast<double>((random::derive(key, count++) >> 11) + 1) * 0x1p-53); };
    const double x = draw();
    const double y = draw();
    if (std::exp(x / alpha) + std::exp(y / alpha) <= 1) return static_cast<float>(1 / (1 + std::exp((y - x) / alpha)));
  }
}

}  // namespace tarn
