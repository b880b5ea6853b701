// Measures the regions and the edges of masks.
#include <cmath>
#include <set>

#include "data/disjoint_sets.hpp"
#include "data/images/pixels.hpp"
#include "data/pairs/masks.hpp"
#include "tensor/numbers.hpp"

namespace tarn {
namespace {

/// Pixels of one value that follow each other in a row.
struct ValueRun {
  int64_t first;
  int64_t end;
  int64_t value;
  int32_t region = 0;
};

/// A pixel's value is its number, or its colour unless that is grey. No data counts as background.
std::vector<ValueRun> runs_in_row(const Image& mask, int64_t row) {
  std::vector<ValueRun> runs;
  with_numbers(mask, [&](auto numbers) {
    const auto* pixel = &numbers[to_size(row * mask.width * mask.channels)];
    for (int64_t x = 0; x < mask.width; ++x, pixel += mask.channels) {
      int64_t value = std::isnan(static_cast<float>(*pixel)) ? 0 : static_cast<int64_t>(*pixel);
      if (mask.channels == 3 && (pixel[1] != *pixel || pixel[2] != *pixel))
        value = 1 << 24 | value << 16 | static_cast<int64_t>(pixel[1]) << 8 | static_cast<int64_t>(pixel[2]);
      if (runs.empty() || runs.back().value != value) runs.push_back({x, x, value});
      ++runs.back().end;
    }
  });
  return runs;
}

/// Counts the connected regions of each value but 0 in a plane, row by row, with a union-find of its runs.
class RegionCounter {
 public:
  void add_row(std::vector<ValueRun> runs) {
    auto above = above_.begin();
    for (ValueRun& run : runs) {
      if (run.value == 0) continue;
      run.region = regions_.add();
      int64_t& count = ++counts[run.value];
      while (above != above_.end() && above->end < run.first) ++above;
      for (auto other = above; other != above_.end() && other->first <= run.end; ++other) {
        if (other->value == run.value && regions_.join(run.region, other->region)) --count;
      }
    }
    above_ = std::move(runs);
  }
  /// So many runs are noise, and not worth their memory.
  bool is_full() const { return regions_.size() > 1 << 22; }

  std::map<int64_t, int64_t> counts;

 private:
  std::vector<ValueRun> above_;
  DisjointSets regions_;
};

/// Whether a pixel differs from its neighbours at `step` on both sides, and lies between them in every channel.
template <class T>
bool lies_between(const T* pixel, int64_t step, int64_t channels) {
  bool leaves_before = false;
  bool leaves_after = false;
  for (const T* own = pixel; own < pixel + channels; ++own) {
    if (*own < std::min(own[-step], own[step]) || *own > std::max(own[-step], own[step])) return false;
    leaves_before = leaves_before || *own != own[-step];
    leaves_after = leaves_after || *own != own[step];
  }
  return leaves_before && leaves_after;
}

}  // namespace

MaskShapes::MaskShapes(const Image& mask) : has_colors_(needed_channels(mask) == 3) {
  mask.palette.empty() ? count_pixels(mask) : count_pixels(without_palette(mask));
  count_regions(mask);
}

void MaskShapes::count_pixels(const Image& mask) {
  const int64_t pitch = mask.width * mask.channels;
  for (int64_t row = 0; row < mask.planes * mask.height; ++row) {
    const int64_t step = row % mask.height > 0 && row % mask.height + 1 < mask.height ? pitch : 0;
    for (const ValueRun& run : runs_in_row(mask, row)) {
      Pixels& pixels = pixels_[run.value];
      pixels.all += run.end - run.first;
      const bool is_lone = run.end - run.first == 1 && run.first > 0 && run.end < mask.width;
      with_numbers(mask, [&, channels = mask.channels](auto numbers) {
        for (int64_t x = run.first; x < run.end; ++x) {
          const auto* pixel = &numbers[to_size(row * pitch + x * channels)];
          bool is_flat = true;
          for (const auto* own = pixel; own < pixel + channels; ++own)
            is_flat = is_flat && *own == own[-step] && *own == own[step];
          if (is_flat && x > run.first && x + 1 < run.end) {
            ++pixels.inside;
          } else if ((is_lone && lies_between(pixel, channels, channels)) || lies_between(pixel, step, channels)) {
            ++pixels.on_slope;
          }
        }
      });
    }
  }
}

void MaskShapes::count_regions(const Image& mask) {
  std::set<int64_t> values;
  for (int64_t plane = 0; plane < mask.planes; ++plane) {
    RegionCounter regions;
    for (int64_t y = 0; y < mask.height && !regions.is_full(); ++y) {
      std::vector<ValueRun> runs = runs_in_row(mask, plane * mask.height + y);
      for (size_t at = 1; at < runs.size(); ++at)
        ++(runs[at - 1].value == 0 || runs[at].value == 0 ? outer_borders_ : inner_borders_);
      regions.add_row(std::move(runs));
    }
    // A lone 255 outlines the objects, or marks what is to be ignored.
    if (!regions.counts.contains(254)) regions.counts.erase(255);
    for (const auto& [value, count] : regions.counts) {
      values.insert(value);
      ++plane_values_;
      single_regions_ += count == 1 ? 1 : 0;
    }
  }
  if (values.empty()) return;
  masks_ = 1;
  values_ = std::ssize(values);
  if (*values.begin() == 1 && *values.rbegin() == values_) numbered_to_[values_] = 1;
}

void MaskShapes::merge(const MaskShapes& other) {
  for (const auto& [value, pixels] : other.pixels_) {
    pixels_[value].all += pixels.all;
    pixels_[value].on_slope += pixels.on_slope;
    pixels_[value].inside += pixels.inside;
  }
  for (const auto& [last, count] : other.numbered_to_) numbered_to_[last] += count;
  has_colors_ = has_colors_ || other.has_colors_;
  masks_ += other.masks_;
  values_ += other.values_;
  plane_values_ += other.plane_values_;
  single_regions_ += other.single_regions_;
  outer_borders_ += other.outer_borders_;
  inner_borders_ += other.inner_borders_;
}

bool MaskShapes::number_instances() const {
  if (masks_ == 0 || 10 * single_regions_ < 7 * plane_values_) return false;
  // A mask lacks any of the classes, while instances are counted without gaps, each mask to its own end.
  int64_t without_gaps = 0;
  for (const auto& entry : numbered_to_) without_gaps += entry.second;
  const bool ends_vary = numbered_to_.size() > 2 || (numbered_to_.size() == 2 && numbered_to_.rbegin()->first > 4);
  if (ends_vary && 10 * without_gaps >= 9 * masks_) return true;
  // Crops have gaps too. But many classes in one mask border on each other, where objects stand apart.
  const bool stand_apart = outer_borders_ > 2 * inner_borders_;
  const bool has_random_colors = has_colors_ && masks_ > 3 && values_ >= 12 && std::ssize(pixels_) > values_;
  return values_ >= (stand_apart ? 8 : 256) * masks_ || (stand_apart && has_random_colors);
}

bool MaskShapes::are_mostly(bool (*is_such)(const Pixels&), int64_t least) const {
  int64_t values = 0;
  int64_t their_pixels = 0;
  int64_t all_pixels = 0;
  for (const auto& [value, pixels] : pixels_) {
    all_pixels += pixels.all;
    if (!is_such(pixels)) continue;
    ++values;
    their_pixels += pixels.all;
  }
  return values >= least && 2 * values >= std::ssize(pixels_) && 3 * their_pixels < all_pixels;
}

// A few such values may be true classes, such as the outline of an object, or thin lines.
bool MaskShapes::are_smoothed() const {
  return are_mostly([](const Pixels& pixels) { return 4 * pixels.on_slope >= 3 * pixels.all; }, 3) ||
         (are_mostly([](const Pixels& pixels) { return 50 * pixels.inside < pixels.all; }, 10) && !number_instances());
}

}  // namespace tarn
