#pragma once

#include "tarn/pooling.hpp"

namespace tarn {

/// The shape of the channels-last tensor whose memory is that of `shape` in `layout`.
Shape stored_shape(const Shape& shape, MemoryLayout layout);
/// Throws if the view is no mask.
const Window& window_of_mask(const TensorView& mask);

}  // namespace tarn
