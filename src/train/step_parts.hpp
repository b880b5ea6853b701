#pragma once

#include "tarn/training_step.hpp"

namespace tarn {

/// Records `update`, which trains the model and gives means over its rows, such as the loss. The outputs are this
/// process's parts of those.
Step record_update(Layer& model, const BatchShare& share, const Device& device, const std::function<Tensors()>& update);

}  // namespace tarn
