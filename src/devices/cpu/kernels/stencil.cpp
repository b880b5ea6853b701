#include "devices/cpu/kernels/stencil.hpp"

#include <map>

namespace tarn::cpu {
namespace {

/// Along one axis: a source position, the tap of the window that reads it, and that window's size.
struct Link {
  int64_t position;
  int64_t tap;
  int64_t size;
  auto operator<=>(const Link&) const = default;  // NOLINT(modernize-use-nullptr): clang-tidy 14 misreads this
};

/// The links of each result position along one axis, as a base and one of a few patterns.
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
      const int64_t base = pattern.empty() ? 0 : pattern.front().position;
      for (Link& link : pattern) link.position -= base;
      const auto [entry, is_new] = numbers.try_emplace(pattern, patterns.size());
      if (is_new) patterns.push_back(pattern);
      positions.emplace_back(base, entry->second);
    }
  }

  std::vector<std::vector<Link>> patterns;
  std::vector<std::pair<int64_t, size_t>> positions;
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

  simd::Stencil stencil{.positions = {}, .taps = {}, .channels = channels};
  std::vector<int32_t> pattern_starts{0};
  const auto add_pattern = [&](const std::vector<Link>& zs, const std::vector<Link>& ys, const std::vector<Link>& xs) {
    for (const Link& z : zs) {
      for (const Link& y : ys) {
        for (const Link& x : xs) {
          const int64_t tap = (z.tap * axes[1].kernel + y.tap) * axes[2].kernel + x.tap;
          const int64_t divisor = pooling.divisor.fixed != 0 ? pooling.divisor.fixed : z.size * y.size * x.size;
          stencil.taps.push_back(
              {offset(z.position, y.position, x.position), static_cast<int32_t>(tap), 1 / static_cast<float>(divisor)});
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
  for (const auto& [z, z_pattern] : depth.positions) {
    for (const auto& [y, y_pattern] : height.positions) {
      for (const auto& [x, x_pattern] : width.positions) {
        const size_t pattern = (z_pattern * height.patterns.size() + y_pattern) * width.patterns.size() + x_pattern;
        stencil.positions.push_back({offset(z, y, x), pattern_starts[pattern], pattern_starts[pattern + 1]});
      }
    }
  }
  return stencil;
}

}  // namespace tarn::cpu
