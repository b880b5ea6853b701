#pragma once

#include <array>
#include <cstdint>
#include <initializer_list>
#include <vector>

#include "tarn/shape.hpp"

namespace tarn {

/// One number for all spatial axes, or one for each. Empty means not given.
struct PerAxis {
  PerAxis() = default;
  PerAxis(int64_t all) : values{all} {}  // NOLINT(google-explicit-constructor)
  PerAxis(std::initializer_list<int64_t> each) : values(each) {}

  bool empty() const { return values.empty(); }

  std::vector<int64_t> values;
};

/// The positions added around the input: `1`, `{1, 2}` per axis, `{{0, 1}, {0, 1}}` before and after, or `same()`.
struct Padding {
  struct Sides {
    Sides(int64_t both) : before(both), after(both) {}  // NOLINT(google-explicit-constructor)
    Sides(int64_t at_start, int64_t at_end) : before(at_start), after(at_end) {}
    bool operator==(const Sides&) const = default;

    int64_t before;
    int64_t after;
  };

  Padding(int64_t all = 0) : axes{Sides(all)} {}  // NOLINT(google-explicit-constructor)
  Padding(std::initializer_list<Sides> each) : axes(each) {}
  /// As much as gives `ceil(size / stride)` outputs, with the odd position last.
  static Padding same() { return Padding(std::initializer_list<Sides>{}); }

  bool is_same() const { return axes.empty(); }

  std::vector<Sides> axes;
};

/// How a window slides, as users state it.
struct WindowOptions {
  PerAxis kernel_size{};
  /// Defaults to the kernel size.
  PerAxis stride{};
  Padding padding{};
  PerAxis dilation = 1;
  bool ceil_mode = false;
  /// Adaptive windows, in place of all the above.
  PerAxis output_size{};
};

/// The input positions that one output reads along one axis: `first`, `first + dilation`, and so on.
struct Reach {
  int64_t first;
  int64_t count;
  /// The tap that lies on `first`.
  int64_t first_tap;
  /// `count` plus the taps on declared padding.
  int64_t padded_count;
};

/// How a window slides along one axis, in plain numbers.
struct WindowAxis {
  int64_t input = 1;
  int64_t output = 1;
  /// For an adaptive axis, the longest window.
  int64_t kernel = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  /// Declared padding; negative crops. In ceil mode the last window may hang over `after`.
  int64_t before = 0;
  int64_t after = 0;
  /// Output `i` reads the positions from `floor(i * input / output)` up to `ceil((i + 1) * input / output)`.
  bool adaptive = false;

  int64_t span() const { return dilation * (kernel - 1) + 1; }
  /// The position under tap 0 of an output's window, which may lie outside the input.
  int64_t origin(int64_t index) const { return adaptive ? index * input / output : index * stride - before; }
  Reach reach(int64_t index) const;
  bool operator==(const WindowAxis&) const = default;
};

/// The geometry of a convolution or a pooling on one input size. It always has three axes (depth, height, width);
/// an input with fewer uses the last ones.
struct Window {
  std::array<WindowAxis, 3> axes;
  int rank = 0;

  /// The entries of the kernel, which a mask numbers in row-major order.
  int64_t taps() const { return axes[0].kernel * axes[1].kernel * axes[2].kernel; }
  int64_t input_positions() const { return axes[0].input * axes[1].input * axes[2].input; }
  int64_t output_positions() const { return axes[0].output * axes[1].output * axes[2].output; }
  Shape input_shape(int64_t batch, int64_t channels) const;
  Shape output_shape(int64_t batch, int64_t channels) const;
  /// The shape of a convolution's weights.
  Shape kernel_shape(int64_t out_channels, int64_t in_channels) const;

  /// The input position, counted in row-major order, under a tap of an output position's window.
  int64_t input_position(int64_t output_position, int64_t tap) const;
  bool operator==(const Window&) const = default;
};

/// The window of a convolution over `input`. Throws if the output would be empty.
Window convolution_window(const WindowOptions& options, const Shape& input);
/// The window of a pooling over `input`. Throws too if a window would hold no input position.
Window pooling_window(const WindowOptions& options, const Shape& input);

}  // namespace tarn
