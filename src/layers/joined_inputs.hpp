#pragma once

#include "tarn/layer.hpp"

/// Several inputs in one tensor, as a data set holds them. `samples` has the shape of one sample of each.
namespace tarn {

Shape joined_sample(const Shapes& samples);
/// The inputs as they are, unless they are joined.
Tensors split_inputs(const Tensors& inputs, const Shapes& samples);

}  // namespace tarn
