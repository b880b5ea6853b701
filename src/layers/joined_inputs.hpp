#pragma once

#include "tarn/layer.hpp"

/// Several inputs in one tensor, as a data set holds them. `samples` has the shape of one sample of each.
namespace tarn {

Shape joined_sample(const Shapes& samples);
Tensors split_inputs(const Tensor& joined, const Shapes& samples);
/// The gradient of a joined tensor of this shape. A part may be no tensor.
Tensor join_gradients(const Tensors& parts, const Shapes& samples, const Shape& joined, const Device& device);

}  // namespace tarn
