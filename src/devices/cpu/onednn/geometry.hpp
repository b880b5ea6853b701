#pragma once

#include <oneapi/dnnl/dnnl.hpp>
#include <optional>

#include "tarn/window.hpp"

namespace tarn::cpu::onednn {

using Dims = dnnl::memory::dims;
using Layout = dnnl::memory::desc;
using DataType = dnnl::memory::data_type;

/// A dense tensor of the axes `outer`, `channels` and `spatial`, stored with the channels last.
Layout channels_last(Dims outer, int64_t channels, const Dims& spatial, DataType type = DataType::f32);

/// A window in oneDNN's terms, with one entry for each spatial axis.
struct Geometry {
  Dims input;
  Dims output;
  Dims kernel;
  Dims strides;
  /// The spatial between two taps: one less than the dilation.
  Dims gaps;
  Dims before;
  /// As far as the last window reaches, which covers ceil mode.
  Dims after;
};

/// Nothing for a window that crops or is adaptive.
std::optional<Geometry> geometry_of(const Window& window);

}  // namespace tarn::cpu::onednn
