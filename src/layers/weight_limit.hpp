#pragma once

#include "tarn/network.hpp"

namespace tarn {

/// A device on which layers can be built for nothing. It adds the memory that is asked of it to `bytes`.
Device counting_device(size_t& bytes);

/// Builds a model for a batch of these samples, and returns its symbolic outputs.
Tensors build_for_batch(Layer& model, const Shapes& samples, int64_t batch, const Device& device);

/// Throws if the weights of these layers would take more than a quarter of the host's memory, which leaves no room for
/// their gradients and the optimizer. It spends none itself, and leaves other faults to the real build.
void check_weights_fit(const Setting& layers, const Network& network);

}  // namespace tarn
