#pragma once

#include <array>

#include "devices/cpu/kernels/offsets.hpp"
#include "devices/cpu/range.hpp"
#include "tarn/window.hpp"

namespace tarn::cpu {

/// The layout of samples copied into a border of zeros, so that inner loops need no bounds checks.
class PaddedBuffer {
 public:
  struct Axis {
    /// The sample's positions.
    int64_t image;
    /// Where its first position goes. Any that fall outside the buffer are left out.
    int64_t offset;
    /// The positions that the buffer needs at least.
    int64_t size;
  };

  /// It takes `channels` of the `pitch` floats in a sample's position.
  PaddedBuffer(const std::array<Axis, 3>& axes, int64_t channels, int64_t pitch, simd::Isa isa);
  /// For the input of a convolution.
  PaddedBuffer(const Window& window, int64_t channels, int64_t pitch, simd::Isa isa);

  /// Whether a sample has this layout as it is.
  bool is_plain() const { return is_plain_; }
  /// The floats between neighbours along an axis.
  int64_t stride(size_t axis) const { return strides_[axis]; }
  int64_t floats() const { return axes_[0].size * strides_[0]; }
  int64_t sample_floats() const { return axes_[0].image * axes_[1].image * axes_[2].image * pitch_; }

  /// Where each window starts, in the order of the outputs.
  OffsetTable origins(const Window& window) const;
  /// Where each tap lies from there.
  OffsetTable taps(const Window& window) const;

  /// Copies some rows, counted through all samples, to `target`. It reads only the samples' rows `readable`.
  void pad(const float* samples, Range rows, Range readable, float* target) const;
  void pad(const float* sample, float* target) const;
  /// The reverse of `pad`. Positions outside the buffer become zero.
  void crop(const float* padded, float* sample) const;

 private:
  /// The positions of the buffer that hold the sample's.
  Range covered(size_t axis) const;

  std::array<Axis, 3> axes_;
  std::array<int64_t, 3> strides_{};
  int64_t channels_;
  int64_t pitch_;
  simd::Isa isa_;
  bool is_plain_ = true;
};

}  // namespace tarn::cpu
