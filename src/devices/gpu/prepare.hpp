#pragma once

#include "devices/gpu/compiler.hpp"
#include "graph/serial_plan.hpp"

namespace tarn::gpu {

/// Rewrites a graph so that `prepare` takes every node: batch norm is lowered, and if `fusion` is set, work moves
/// behind max poolings and maps merge.
void rewrite(Graph& graph, bool fusion);

/// Compiles the shared kernels for a node. Refuses BatchNorm, BatchNormGrad and the operations of `fuse_conv_pool`.
/// The result may make several launches, and keeps no reference to `graph` or `node`.
Kernel prepare(Compiler& compiler, const Graph& graph, const Node& node);

}  // namespace tarn::gpu
