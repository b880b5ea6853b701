#include "tarn/window.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "tensor/fail.hpp"
#include "tensor/numbers.hpp"

namespace tarn {
namespace {

constexpr int64_t kMaxExtent = Shape::kMaxElements;

int64_t floor_div(int64_t a, int64_t b) { return a / b - (a % b < 0 ? 1 : 0); }

/// How many of the taps `origin + j * dilation` lie below `limit`.
int64_t taps_below(const WindowAxis& axis, int64_t origin, int64_t limit) {
  return std::clamp<int64_t>(floor_div(limit - 1 - origin, axis.dilation) + 1, 0, axis.kernel);
}

std::string plane_of(const Shape& input) { return fmt::format("{}", fmt::join(input.begin() + 2, input.end(), "x")); }

template <class T>
const T& entry(const std::vector<T>& values, std::string_view name, int axis, int rank) {
  if (values.size() != 1 && std::ssize(values) != rank) {
    fail("{} has {} entries, but the input has {} spatial {}. Give one number, or one entry per axis.", name,
         values.size(), rank, rank == 1 ? "axis" : "axes");
  }
  return values[values.size() == 1 ? 0 : to_size(axis)];
}

int64_t positive_entry(const PerAxis& option, std::string_view name, int axis, int rank) {
  const int64_t value = entry(option.values, name, axis, rank);
  if (value < 1 || value > kMaxExtent) fail("{} must be from 1 to {}, got {}", name, kMaxExtent, value);
  return value;
}

WindowAxis adaptive_axis(int64_t input, int64_t output) {
  if (input % output == 0)
    return {.input = input, .output = output, .kernel = input / output, .stride = input / output};
  // The window that starts furthest past a whole position is the longest.
  const int64_t longest = ceil_div(input + output - std::gcd(input, output), output);
  return {.input = input, .output = output, .kernel = longest, .adaptive = true};
}

WindowAxis sliding_axis(const WindowOptions& options, const Shape& input, int index) {
  const int rank = input.rank() - 2;
  WindowAxis axis{.input = input[index + 2], .kernel = positive_entry(options.kernel_size, "kernel_size", index, rank)};
  axis.stride = options.stride.empty() ? axis.kernel : positive_entry(options.stride, "stride", index, rank);
  axis.dilation = positive_entry(options.dilation, "dilation", index, rank);
  if (options.padding.is_same()) {
    const int64_t total = std::max<int64_t>(0, (axis.input - 1) / axis.stride * axis.stride + axis.span() - axis.input);
    axis.before = total / 2;
    axis.after = total - axis.before;
  } else {
    const Padding::Sides& sides = entry(options.padding.axes, "padding", index, rank);
    axis.before = sides.before;
    axis.after = sides.after;
  }
  if (std::max(axis.before, axis.after) > kMaxExtent || std::min(axis.before, axis.after) < -kMaxExtent) {
    fail("padding is past the limit of {}", kMaxExtent);
  }
  const int64_t room = axis.input + axis.before + axis.after - axis.span();
  axis.output = floor_div(options.ceil_mode ? room + axis.stride - 1 : room, axis.stride) + 1;
  if (options.ceil_mode && axis.origin(axis.output - 1) >= axis.input + std::min<int64_t>(axis.after, 0)) --axis.output;
  if (axis.output < 1) {
    fail("kernel_size {}{} does not fit the {} input, so the output is empty. Use a smaller kernel or add padding.",
         axis.kernel, axis.dilation > 1 ? fmt::format(" at dilation {}", axis.dilation) : "", plane_of(input));
  }
  return axis;
}

void check_adaptive_stands_alone(const WindowOptions& options) {
  const bool plain = options.kernel_size.empty() && options.stride.empty() && !options.ceil_mode &&
                     options.padding.axes == Padding().axes && options.dilation.values == std::vector<int64_t>{1};
  if (!plain) fail("output_size takes the place of kernel_size, stride, padding, dilation and ceil_mode. Remove them.");
}

Window resolve(const WindowOptions& options, const Shape& input) {
  Window window{.axes = {}, .rank = input.rank() - 2};
  if (window.rank < 1 || window.rank > 3 || input.elements() == 0) {
    fail("expected a batch, channels and 1 to 3 spatial axes, got the shape {}", input.str());
  }
  const bool adaptive = !options.output_size.empty();
  if (adaptive) check_adaptive_stands_alone(options);
  if (!adaptive && options.kernel_size.empty()) fail("give kernel_size or output_size");
  for (int i = 0; i < window.rank; ++i) {
    window.axes[to_size(3 - window.rank + i)] =
        adaptive ? adaptive_axis(input[i + 2], positive_entry(options.output_size, "output_size", i, window.rank))
                 : sliding_axis(options, input, i);
  }
  // Both throw if they are past the limit on elements.
  window.output_shape(input.batch(), 1);
  window.kernel_shape(1, 1);
  return window;
}

Shape shape_of(const Window& window, int64_t first, int64_t second, int64_t WindowAxis::*size) {
  std::vector<int64_t> sizes{first, second};
  for (size_t i = to_size(3 - window.rank); i < 3; ++i) sizes.push_back(window.axes[i].*size);
  return Shape(sizes);
}

}  // namespace

Reach WindowAxis::reach(int64_t index) const {
  const int64_t start = origin(index);
  if (adaptive) {
    const int64_t count = ceil_div((index + 1) * input, output) - start;
    return {start, count, 0, count};
  }
  const int64_t skipped = taps_below(*this, start, 0);
  const int64_t count = taps_below(*this, start, input + std::min<int64_t>(after, 0)) - skipped;
  return {start + skipped * dilation, std::max<int64_t>(count, 0), skipped, taps_below(*this, start, input + after)};
}

Shape Window::input_shape(int64_t batch, int64_t channels) const {
  return shape_of(*this, batch, channels, &WindowAxis::input);
}

Shape Window::output_shape(int64_t batch, int64_t channels) const {
  return shape_of(*this, batch, channels, &WindowAxis::output);
}

Shape Window::kernel_shape(int64_t out_channels, int64_t in_channels) const {
  return shape_of(*this, out_channels, in_channels, &WindowAxis::kernel);
}

int64_t Window::input_position(int64_t output_position, int64_t tap) const {
  int64_t position = 0;
  int64_t pitch = 1;
  for (auto axis = axes.rbegin(); axis != axes.rend(); ++axis) {
    position += (axis->origin(output_position % axis->output) + tap % axis->kernel * axis->dilation) * pitch;
    output_position /= axis->output;
    tap /= axis->kernel;
    pitch *= axis->input;
  }
  return position;
}

Window convolution_window(const WindowOptions& options, const Shape& input) {
  if (options.ceil_mode || !options.output_size.empty()) fail("a convolution takes no ceil_mode or output_size");
  const Window window = resolve(options, input);
  for (const WindowAxis& axis : window.axes) {
    if (axis.before < 0 || axis.after < 0) fail("a convolution's padding cannot be negative");
  }
  return window;
}

Window pooling_window(const WindowOptions& options, const Shape& input) {
  const Window window = resolve(options, input);
  for (const WindowAxis& axis : window.axes) {
    for (int64_t index = 0; index < axis.output; ++index) {
      if (axis.reach(index).count == 0) {
        fail("window {} of {} holds no position of the {} input. Use less padding or dilation.", index + 1, axis.output,
             plane_of(input));
      }
      // Only the last window is left to miss the input, unless gaps between taps can straddle it.
      if (axis.dilation == 1 || axis.origin(index) >= 0) index = std::max(index, axis.output - 2);
    }
  }
  return window;
}

}  // namespace tarn
