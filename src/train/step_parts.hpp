#pragma once

#include "tarn/training_step.hpp"

namespace tarn {

/// A batch as `[N, values]`: the host then copies it as it is, and the device moves the channels.
Tensor make_input(Layer& model, const Shape& input);
Tensor make_target(Layer& model, const Loss& loss, const Shape& input);

/// Records the model on `input`, its loss, backward and the optimizer. The output is the loss.
Step record_update(Layer& model, Optimizer& optimizer, const BatchShare& share, const std::function<Tensor()>& input,
                   const std::function<LossResult(const Tensor& output)>& loss);

}  // namespace tarn
