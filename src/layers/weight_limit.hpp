#pragma once

#include "tarn/network.hpp"

namespace tarn {

/// Throws if the weights of these layers would take more than a quarter of the host's memory, which leaves no room for
/// their gradients and the optimizer. It spends none itself, and leaves other faults to the real build.
void check_weights_fit(const Setting& layers, const Network& network);

}  // namespace tarn
