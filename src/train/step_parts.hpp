#pragma once

#include "tarn/training_step.hpp"

namespace tarn {

/// A batch as `[N, values]`: the host then copies it as it is, and the device moves the channels.
Tensor make_input(Layer& model, const Shape& input);
Tensor make_target(Layer& model, const Loss& loss, const Shape& input);

/// Records `forward`, which runs the model and the loss, then backward and the optimizer. The output is the loss.
Step record_update(Layer& model, Optimizer& optimizer, const BatchShare& share,
                   const std::function<LossResult()>& forward);

}  // namespace tarn
