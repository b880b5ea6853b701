#include "train/augmenter.hpp"

#include <algorithm>

#include "graph/random.hpp"
#include "tensor/fail.hpp"
#include "tensor/numbers.hpp"

namespace tarn {
namespace {

/// What happens along one axis of one sample.
struct AxisChange {
  int64_t size;
  int64_t shift;
  int64_t hole_first;
  int64_t hole_end;

  bool has_source(int64_t cell) const { return cell >= shift && cell - shift < size; }
  bool in_hole(int64_t cell) const { return cell >= hole_first && cell < hole_end; }
};

bool changes_nothing(const Augmentation& options) { return !options.flip && options.shift == 0 && options.cutout == 0; }

}  // namespace

void Augmentation::declare(Schema& schema) {
  schema.add("flip", flip, "Mirror half of the samples along their last axis");
  schema.add("shift", shift, "Move each sample by up to this many cells along each axis").at_least(0).at_most(1e6);
  schema.add("cutout", cutout, "Zero a square with this side in half of the samples").at_least(0).at_most(1e6);
}

Augmenter::Augmenter(const Augmentation& options, const Shape& sample) : options_(checked(options, "[augment]")) {
  if (changes_nothing(options)) return;
  if (sample.rank() < 2 || sample.rank() > 4)
    fail("[augment] needs samples with 1 to 3 spatial axes, got {}", sample.str());
  std::copy_backward(sample.begin() + 1, sample.end(), sizes_.end());
}

void Augmenter::apply(std::span<float> values, uint64_t key) {
  if (changes_nothing(options_)) return;
  auto draw = [key, count = uint64_t{0}](int64_t choices) mutable {
    return static_cast<int64_t>(random::derive(key, count++) % to_size(choices));
  };
  const bool flip = draw(2) == 1 && options_.flip;
  const int64_t hole = draw(2) * options_.cutout;
  std::array<AxisChange, 3> axes{};
  std::ranges::transform(sizes_, axes.begin(), [&](int64_t size) {
    const int64_t most = std::min(options_.shift, size - 1);
    const int64_t hole_first = draw(size) - hole / 2;
    return AxisChange{size, draw(2 * most + 1) - most, hole_first, hole_first + hole};
  });
  const auto& [depth, height, width] = axes;

  original_.assign(values.begin(), values.end());
  std::ranges::fill(values, 0.0F);
  for (int64_t row = 0; row * width.size < std::ssize(values); ++row) {
    const int64_t y = row % height.size;
    const int64_t z = row / height.size % depth.size;
    if (!depth.has_source(z) || !height.has_source(y)) continue;
    const float* source = &original_[to_size((row - depth.shift * height.size - height.shift) * width.size)];
    const bool crosses_hole = depth.in_hole(z) && height.in_hole(y);
    for (int64_t x = 0; x < width.size; ++x) {
      if (!width.has_source(x) || (crosses_hole && width.in_hole(x))) continue;
      values[to_size(row * width.size + x)] = source[flip ? width.size - 1 - (x - width.shift) : x - width.shift];
    }
  }
}

}  // namespace tarn
