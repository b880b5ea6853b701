#include "devices/cpu/kernels/padded_buffer.hpp"

#include <algorithm>
#include <utility>

#include "devices/cpu/simd/matrices.hpp"

namespace tarn::cpu {
namespace {

std::array<PaddedBuffer::Axis, 3> input_axes(const Window& window) {
  std::array<PaddedBuffer::Axis, 3> axes{};
  std::ranges::transform(window.axes, axes.begin(), [](const WindowAxis& axis) {
    return PaddedBuffer::Axis{axis.input, axis.before, (axis.output - 1) * axis.stride + axis.span()};
  });
  return axes;
}

}  // namespace

PaddedBuffer::PaddedBuffer(const std::array<Axis, 3>& axes, int64_t channels, int64_t pitch, simd::Isa isa)
    : axes_(axes), channels_(channels), pitch_(pitch), isa_(isa) {
  for (Axis& axis : axes_) {
    if (axis.offset == 0) axis.size = std::max(axis.size, axis.image);
    is_plain_ = is_plain_ && axis.offset == 0 && axis.size == axis.image;
  }
  const int64_t step = is_plain_ ? pitch : channels;
  const Shape within_limit{axes_[0].size, axes_[1].size, axes_[2].size, step};
  strides_ = {within_limit.sample().elements(), axes_[2].size * step, step};
}

PaddedBuffer::PaddedBuffer(const Window& window, int64_t channels, int64_t pitch, simd::Isa isa)
    : PaddedBuffer(input_axes(window), channels, pitch, isa) {}

OffsetTable PaddedBuffer::origins(const Window& window) const {
  OffsetTable table{0};
  for (size_t i = 0; i < 3; ++i)
    table = nest(table, multiples(window.axes[i].output, window.axes[i].stride * strides_[i]));
  return table;
}

OffsetTable PaddedBuffer::taps(const Window& window) const {
  OffsetTable table{0};
  for (size_t i = 0; i < 3; ++i)
    table = nest(table, multiples(window.axes[i].kernel, window.axes[i].dilation * strides_[i]));
  return table;
}

Range PaddedBuffer::covered(size_t axis) const {
  const auto [image, offset, size] = axes_[axis];
  return Range{offset, offset + image}.within({0, size});
}

void PaddedBuffer::pad(const float* samples, Range rows, Range readable, float* target) const {
  const Axis& depth = axes_[0];
  const Axis& height = axes_[1];
  const Axis& width = axes_[2];
  const Range columns = covered(2);
  float* written = target;
  for_each_run(rows, height.size, [&](int64_t plane, Range own) {
    const int64_t z = plane % depth.size - depth.offset;
    if (z < 0 || z >= depth.image || columns.empty()) return;
    const int64_t to_source = (plane / depth.size * depth.image + z) * height.image - height.offset;
    own = own.within(covered(1)).within({readable.first - to_source, readable.end - to_source});
    // Rows with nothing beside them go as one.
    const int64_t together = columns.size() == width.size && width.size == width.image ? own.size() : 1;
    for (int64_t y = own.first; y < own.end; y += together) {
      const float* const from = samples + ((to_source + y) * width.image + columns.first - width.offset) * pitch_;
      float* const to = target + (plane * height.size + y - rows.first) * strides_[1] + columns.first * channels_;
      const int64_t count = together * columns.size();
      std::fill(std::exchange(written, to + count * channels_), to, 0.0F);
      if (channels_ == pitch_) {
        std::copy_n(from, count * channels_, to);
      } else {
        simd::copy_matrix(isa_, {from, count, channels_, pitch_}, {to, channels_});
      }
    }
  });
  std::fill(written, target + rows.size() * strides_[1], 0.0F);
}

void PaddedBuffer::pad(const float* sample, float* target) const {
  pad(sample, {0, axes_[0].size * axes_[1].size}, {0, axes_[0].image * axes_[1].image}, target);
}

void PaddedBuffer::crop(const float* padded, float* sample) const {
  const auto& [depth, height, width] = axes_;
  const Range columns = covered(2);
  float* written = sample;
  for (int64_t z = covered(0).first; z < covered(0).end && !columns.empty(); ++z) {
    for (int64_t y = covered(1).first; y < covered(1).end; ++y) {
      const int64_t row = (z - depth.offset) * height.image + y - height.offset;
      float* const to = sample + (row * width.image + columns.first - width.offset) * channels_;
      std::fill(written, to, 0.0F);
      written = std::copy_n(padded + z * strides_[0] + y * strides_[1] + columns.first * channels_,
                            columns.size() * channels_, to);
    }
  }
  std::fill(written, sample + sample_floats(), 0.0F);
}

}  // namespace tarn::cpu
