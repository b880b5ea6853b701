#pragma once

#include <array>

#include "devices/cpu/kernels/offsets.hpp"
#include "tarn/window.hpp"

namespace tarn::cpu {

/// The layout of a sample copied into a frame of zeros, so that inner loops need no bounds checks.
class Canvas {
 public:
  struct Axis {
    /// The sample's cells.
    int64_t image;
    /// Where its first cell goes. Cells that fall outside the canvas are left out.
    int64_t offset;
    /// The cells that the canvas needs at least.
    int64_t size;
  };

  /// A cell takes `pitch` floats, of which the first `channels` are the sample's.
  Canvas(const std::array<Axis, 3>& axes, int64_t channels, int64_t pitch);
  /// For the input of a convolution.
  Canvas(const Window& window, int64_t channels, int64_t pitch);

  /// The floats between neighbours along an axis.
  int64_t stride(size_t axis) const { return strides_[axis]; }
  int64_t floats() const { return axes_[0].size * strides_[0]; }
  int64_t sample_floats() const { return axes_[0].image * axes_[1].image * axes_[2].image * channels_; }
  /// The scratch memory that `view` needs.
  int64_t scratch_floats() const { return is_plain_ ? 0 : whole_lines(floats()); }

  /// Where each window starts, in the order of the outputs.
  OffsetTable origins(const Window& window) const;
  /// Where each tap lies from there.
  OffsetTable taps(const Window& window) const;

  /// The sample in this layout: itself if that is the same, otherwise a copy in `scratch`.
  const float* view(const float* sample, float* scratch) const;
  void draw(const float* sample, float* canvas) const;
  /// The reverse of `draw`. Cells outside the canvas become zero.
  void crop(const float* canvas, float* sample) const;

 private:
  /// Calls `visit(place in the sample, place in the canvas, length)` for each stretch that is contiguous in both.
  template <class Visit>
  void for_each_stretch(Visit visit) const;

  std::array<Axis, 3> axes_;
  std::array<int64_t, 3> strides_{};
  int64_t channels_;
  bool is_plain_;
};

}  // namespace tarn::cpu
