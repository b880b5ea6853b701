#include "devices/cpu/kernels/canvas.hpp"

#include <algorithm>

namespace tarn::cpu {
namespace {

std::array<Canvas::Axis, 3> input_axes(const Window& window) {
  std::array<Canvas::Axis, 3> axes{};
  std::ranges::transform(window.axes, axes.begin(), [](const WindowAxis& axis) {
    return Canvas::Axis{axis.input, axis.before, (axis.output - 1) * axis.stride + axis.span()};
  });
  return axes;
}

/// Copies stretches in rising order of their targets, and zeroes the gaps between them.
class GapFiller {
 public:
  explicit GapFiller(float* target) : target_(target) {}

  void copy(const float* from, int64_t to, int64_t length) {
    zero_until(to);
    std::copy_n(from, length, target_ + to);
    done_ = to + length;
  }
  void zero_until(int64_t end) { std::fill(target_ + done_, target_ + end, 0.0F); }

 private:
  float* target_;
  int64_t done_ = 0;
};

}  // namespace

Canvas::Canvas(const std::array<Axis, 3>& axes, int64_t channels, int64_t pitch)
    : axes_(axes), channels_(channels), is_plain_(pitch == channels) {
  for (Axis& axis : axes_) {
    if (axis.offset == 0) axis.size = std::max(axis.size, axis.image);
    is_plain_ = is_plain_ && axis.offset == 0 && axis.size == axis.image;
  }
  const Shape within_limit{axes_[0].size, axes_[1].size, axes_[2].size, pitch};
  strides_ = {within_limit.sample().elements(), axes_[2].size * pitch, pitch};
}

Canvas::Canvas(const Window& window, int64_t channels, int64_t pitch) : Canvas(input_axes(window), channels, pitch) {}

OffsetTable Canvas::origins(const Window& window) const {
  OffsetTable table{0};
  for (size_t i = 0; i < 3; ++i)
    table = nest(table, multiples(window.axes[i].output, window.axes[i].stride * strides_[i]));
  return table;
}

OffsetTable Canvas::taps(const Window& window) const {
  OffsetTable table{0};
  for (size_t i = 0; i < 3; ++i)
    table = nest(table, multiples(window.axes[i].kernel, window.axes[i].dilation * strides_[i]));
  return table;
}

template <class Visit>
void Canvas::for_each_stretch(Visit visit) const {
  const auto first = [](const Axis& axis) { return std::max<int64_t>(0, -axis.offset); };
  const auto end = [](const Axis& axis) { return std::min(axis.image, axis.size - axis.offset); };
  const auto& [depth, height, width] = axes_;
  const int64_t cells = strides_[2] == channels_ ? end(width) - first(width) : 1;
  for (int64_t z = first(depth); z < end(depth); ++z) {
    for (int64_t y = first(height); y < end(height); ++y) {
      const int64_t row = (z + depth.offset) * strides_[0] + (y + height.offset) * strides_[1];
      for (int64_t x = first(width); x < end(width); x += cells) {
        visit(((z * height.image + y) * width.image + x) * channels_, row + (x + width.offset) * strides_[2],
              cells * channels_);
      }
    }
  }
}

const float* Canvas::view(const float* sample, float* scratch) const {
  if (is_plain_) return sample;
  draw(sample, scratch);
  return scratch;
}

void Canvas::draw(const float* sample, float* canvas) const {
  GapFiller filler(canvas);
  for_each_stretch([&](int64_t from, int64_t to, int64_t length) { filler.copy(sample + from, to, length); });
  filler.zero_until(floats());
}

void Canvas::crop(const float* canvas, float* sample) const {
  GapFiller filler(sample);
  for_each_stretch([&](int64_t to, int64_t from, int64_t length) { filler.copy(canvas + from, to, length); });
  filler.zero_until(sample_floats());
}

}  // namespace tarn::cpu
