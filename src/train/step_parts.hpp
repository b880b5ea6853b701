#pragma once

#include "tarn/training_step.hpp"

namespace tarn {

/// For recording: runs `update`, which trains the model and gives means over its rows, such as the loss. Returns this
/// process's parts of those.
Tensors whole_update(Layer& model, const std::function<Tensors()>& update);

}  // namespace tarn
