#include "devices/cpu/onednn/geometry.hpp"

#include <algorithm>

#include "graph/operation.hpp"

namespace tarn::cpu::onednn {

Layout channels_last(Dims outer, int64_t channels, const Dims& spatial, DataType type) {
  const size_t channel_axis = outer.size();
  Dims sizes = std::move(outer);
  sizes.push_back(channels);
  sizes.insert(sizes.end(), spatial.begin(), spatial.end());
  Dims strides(sizes.size(), 1);
  int64_t stride = channels;
  for (size_t axis = sizes.size(); axis-- > 0;) {
    if (axis == channel_axis) continue;
    strides[axis] = stride;
    stride *= sizes[axis];
  }
  return {sizes, type, strides};
}

std::optional<Geometry> geometry_of(const Window& window) {
  Geometry geometry;
  for (const WindowAxis& axis : axes_of(window)) {
    if (axis.before < 0 || axis.after < 0 || axis.adaptive) return std::nullopt;
    geometry.input.push_back(axis.input);
    geometry.output.push_back(axis.output);
    geometry.kernel.push_back(axis.kernel);
    geometry.strides.push_back(axis.stride);
    geometry.gaps.push_back(axis.kernel > 1 ? axis.dilation - 1 : 0);
    geometry.before.push_back(axis.before);
    geometry.after.push_back(std::max<int64_t>(axis.origin(axis.output - 1) + axis.span() - axis.input, 0));
  }
  return geometry;
}

}  // namespace tarn::cpu::onednn
