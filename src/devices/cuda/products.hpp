#pragma once

#include <optional>

#include "devices/cuda/compiler.hpp"
#include "devices/cuda/tiling.hpp"
#include "graph/serial_plan.hpp"

namespace tarn::cuda {

/// One pass of a convolution, on the node's first two inputs.
struct ConvolutionPass {
  op::Convolution conv;
  Pass pass;
  int64_t batch;
  bool has_bias;
};

/// Empty for any other operation.
std::optional<ConvolutionPass> convolution_pass(const Graph& graph, const Node& node);

/// Tarn's CUDA kernel for a dense or depthwise convolution or a matrix product, if it has one for the node.
std::optional<Kernel> own_product(Compiler& compiler, const Graph& graph, const Node& node);

}  // namespace tarn::cuda
