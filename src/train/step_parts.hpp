#pragma once

#include "tarn/training_step.hpp"

namespace tarn {

/// Records the model on `input`, its loss, backward and the optimizer. The output is the loss.
Step record_update(Layer& model, Optimizer& optimizer, const BatchShare& share, const std::function<Tensor()>& input,
                   const std::function<LossResult(const Tensor& output)>& loss);

}  // namespace tarn
