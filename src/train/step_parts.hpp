#pragma once

#include "tarn/training_step.hpp"

namespace tarn {

/// Records the model on `input`, its loss, backward and `use_gradients`, such as an optimizer's step. The output is
/// the loss.
Step record_update(Layer& model, const BatchShare& share, const std::function<Tensor()>& input,
                   const std::function<LossResult(const Tensor& output)>& loss,
                   const std::function<void()>& use_gradients);

}  // namespace tarn
