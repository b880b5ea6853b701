#pragma once

#include "values.hpp"

namespace tarn::python {

/// Adds `Device` and `SplitStep`, with which a network becomes a node of PyTorch's autograd.
void define_split_step(nb::module_& core);

}  // namespace tarn::python
