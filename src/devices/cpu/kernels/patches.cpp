#include "devices/cpu/kernels/patches.hpp"

#include <algorithm>

namespace tarn::cpu {
namespace {

/// The zeros that the output's gradient needs before its first cell.
int64_t lead_of(const WindowAxis& axis) {
  return std::max<int64_t>(0, (axis.span() - 1) / axis.stride - axis.before / axis.stride);
}

/// Along one axis, input cell `i` meets tap `t` in output `(i + before - t * dilation) / stride`, if that is whole.
std::vector<PatchGroup> backward_groups(const WindowAxis& axis, int64_t canvas_stride, int64_t result_stride,
                                        int64_t tap_stride) {
  std::vector<PatchGroup> groups;
  for (int64_t first = 0; first < std::min(axis.stride, axis.input); ++first) {
    PatchGroup& group = groups.emplace_back();
    for (int64_t cell = first; cell < axis.input; cell += axis.stride) {
      group.origins.push_back(
          static_cast<int32_t>(((cell + axis.before) / axis.stride + lead_of(axis)) * canvas_stride));
      group.targets.push_back(static_cast<int32_t>(cell * result_stride));
    }
    for (int64_t tap = 0; tap < axis.kernel; ++tap) {
      if (tap * axis.dilation % axis.stride != (first + axis.before) % axis.stride) continue;
      group.taps.push_back(static_cast<int32_t>(-(tap * axis.dilation / axis.stride) * canvas_stride));
      group.tap_numbers.push_back(static_cast<int32_t>(tap * tap_stride));
    }
  }
  return groups;
}

Patches backward_patches(const op::Convolution& conv, int64_t pitch) {
  std::array<Canvas::Axis, 3> axes{};
  std::ranges::transform(conv.window.axes, axes.begin(), [](const WindowAxis& axis) {
    return Canvas::Axis{axis.output, lead_of(axis), lead_of(axis) + (axis.input - 1 + axis.before) / axis.stride + 1};
  });
  Patches patches{Canvas(axes, conv.out_channels, pitch), {{{0}, {0}, {0}, {0}}}, conv.in_channels};
  int64_t tap_stride = 1;
  for (size_t i = 3; i-- > 0;) {
    const WindowAxis& axis = conv.window.axes[i];
    std::vector<PatchGroup> groups;
    for (const PatchGroup& outer : backward_groups(axis, patches.canvas.stride(i), patches.result_floats, tap_stride)) {
      for (const PatchGroup& inner : patches.groups) {
        groups.push_back({nest(outer.origins, inner.origins), nest(outer.targets, inner.targets),
                          nest(outer.taps, inner.taps), nest(outer.tap_numbers, inner.tap_numbers)});
      }
    }
    patches.groups = std::move(groups);
    patches.result_floats *= axis.input;
    tap_stride *= axis.kernel;
  }
  return patches;
}

}  // namespace

Patches make_patches(const op::Convolution& conv, Direction direction, int64_t pitch) {
  if (direction == Direction::Backward) return backward_patches(conv, pitch);
  const Window& window = conv.window;
  const Canvas canvas(window, conv.in_channels, pitch);
  return {canvas,
          {{canvas.origins(window), multiples(window.output_cells(), conv.out_channels), canvas.taps(window),
            multiples(window.taps(), 1)}},
          window.output_cells() * conv.out_channels};
}

}  // namespace tarn::cpu
