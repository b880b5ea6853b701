#pragma once

#include "devices/gpu/compiler.hpp"
#include "graph/serial_plan.hpp"

namespace tarn::gpu {

/// Rewrites a graph so that `prepare` takes every node, or all but batch norm if a library takes that. With `fusion`,
/// work moves behind max poolings and maps merge.
void rewrite(Graph& graph, bool fusion, bool lowers_batch_norm = true);

/// Compiles the shared kernels for a node. Refuses BatchNorm, BatchNormGrad and the operations of `fuse_conv_pool`.
/// The result may make several launches, and keeps no reference to `graph` or `node`.
Kernel prepare(Compiler& compiler, const Graph& graph, const Node& node);

}  // namespace tarn::gpu
