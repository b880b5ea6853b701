#pragma once

#include "tarn/layer.hpp"

namespace tarn {

/// False for a program's own layer, also if it has taken the name of a built-in one.
bool is_built_in(const Layer& layer);
/// Whether the registry makes this very class from the layer's type.
bool is_registered(const Layer& layer);

/// What a formula calls one of its inputs.
std::string formula_input(size_t position);

/// The options that differ from their defaults, each as "name=value".
std::vector<std::string> chosen_options(const Layer& layer);

/// The options of a registered type, at their defaults. Nothing for another name.
Setting default_options(const std::string& name);

/// Several inputs in one tensor, as a data set holds them. `samples` has the shape of one sample of each.
Shape joined_sample(const Shapes& samples);
/// The inputs as they are, unless they are joined.
Tensors split_inputs(const Tensors& inputs, const Shapes& samples);

}  // namespace tarn
