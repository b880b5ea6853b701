#pragma once

#include <functional>

#include "tarn/tensor.hpp"

/// Gradients of any code. Each function here calls an objective, keeps a tape of the layers, losses and formulas that
/// it runs, and goes back along that from its scalar result.
///
/// A tensor that was computed from weights outside the objective throws when the objective uses it, since its gradient
/// would be lost. Compute it inside, or `detach` it. That holds for a gradient too: there are none of second order.
namespace tarn {

using Objective = std::function<Tensor()>;

/// Adds to the `grad` of every weight that the objective uses, and returns its value.
Tensor backward(const Objective& objective);

/// The objective's gradient with respect to a tensor that it reads. No weight's `grad` changes.
Tensor grad(const Tensor& tensor, const Objective& objective);
/// The same for several. One that the result does not depend on gets no tensor.
Tensors grad(const Tensors& tensors, const Objective& objective);

}  // namespace tarn
