#pragma once

#include <memory>

#include "tarn/tensor.hpp"

/// A backward pass needs tensors as they were in the forward pass, though the caller may write to them in between.
namespace tarn {

/// A handle that gets a copy of the values just before anything overwrites them.
std::shared_ptr<const Tensor> save_for_backward(const Tensor& tensor);

}  // namespace tarn
