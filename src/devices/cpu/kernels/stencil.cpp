#include "devices/cpu/kernels/stencil.hpp"

#include <map>

namespace tarn::cpu {
namespace {

/// Along one axis: a source cell, the position within the window that joins it, and that window's size.
struct Link {
  int64_t cell;
  int64_t position;
  int64_t size;
  auto operator<=>(const Link&) const = default;  // NOLINT(modernize-use-nullptr): clang-tidy 14 misreads this
};

/// The links of each result cell along one axis, as a base and one of a few patterns.
struct AxisLinks {
  AxisLinks(const WindowAxis& axis, bool count_include_pad, Direction direction) {
    const bool forward = direction == Direction::Forward;
    std::vector<std::vector<Link>> links(to_size(forward ? axis.output : axis.input));
    for (int64_t output = 0; output < axis.output; ++output) {
      const Reach reach = axis.reach(output);
      for (int64_t i = 0; i < reach.count; ++i) {
        const int64_t input = reach.first + i * axis.dilation;
        links[to_size(forward ? output : input)].push_back(
            {forward ? input : output, reach.first_tap + i, count_include_pad ? reach.padded_count : reach.count});
      }
    }
    std::map<std::vector<Link>, size_t> numbers;
    for (std::vector<Link>& pattern : links) {
      const int64_t base = pattern.empty() ? 0 : pattern.front().cell;
      for (Link& link : pattern) link.cell -= base;
      const auto [entry, is_new] = numbers.try_emplace(pattern, patterns.size());
      if (is_new) patterns.push_back(pattern);
      cells.emplace_back(base, entry->second);
    }
  }

  std::vector<std::vector<Link>> patterns;
  std::vector<std::pair<int64_t, size_t>> cells;
};

}  // namespace

simd::Stencil make_stencil(const op::Pooling& pooling, int64_t channels, Direction direction) {
  const auto& axes = pooling.window.axes;
  const AxisLinks depth(axes[0], pooling.divisor.count_include_pad, direction);
  const AxisLinks height(axes[1], pooling.divisor.count_include_pad, direction);
  const AxisLinks width(axes[2], pooling.divisor.count_include_pad, direction);
  const auto extent = direction == Direction::Forward ? &WindowAxis::input : &WindowAxis::output;
  const auto offset = [&](int64_t z, int64_t y, int64_t x) {
    return static_cast<int32_t>(((z * axes[1].*extent + y) * axes[2].*extent + x) * channels);
  };

  simd::Stencil stencil{.cells = {}, .taps = {}, .channels = channels};
  std::vector<int32_t> pattern_starts{0};
  const auto add_pattern = [&](const std::vector<Link>& zs, const std::vector<Link>& ys, const std::vector<Link>& xs) {
    for (const Link& z : zs) {
      for (const Link& y : ys) {
        for (const Link& x : xs) {
          const int64_t position = (z.position * axes[1].kernel + y.position) * axes[2].kernel + x.position;
          const int64_t divisor = pooling.divisor.fixed != 0 ? pooling.divisor.fixed : z.size * y.size * x.size;
          stencil.taps.push_back(
              {offset(z.cell, y.cell, x.cell), static_cast<int32_t>(position), 1 / static_cast<float>(divisor)});
        }
      }
    }
    pattern_starts.push_back(static_cast<int32_t>(stencil.taps.size()));
  };
  for (const auto& zs : depth.patterns) {
    for (const auto& ys : height.patterns) {
      for (const auto& xs : width.patterns) add_pattern(zs, ys, xs);
    }
  }
  for (const auto& [z, z_pattern] : depth.cells) {
    for (const auto& [y, y_pattern] : height.cells) {
      for (const auto& [x, x_pattern] : width.cells) {
        const size_t pattern = (z_pattern * height.patterns.size() + y_pattern) * width.patterns.size() + x_pattern;
        stencil.cells.push_back({offset(z, y, x), pattern_starts[pattern], pattern_starts[pattern + 1]});
      }
    }
  }
  return stencil;
}

}  // namespace tarn::cpu
