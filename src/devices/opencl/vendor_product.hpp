#pragma once

#include "devices/opencl/context.hpp"
#include "graph/serial_plan.hpp"

namespace tarn::opencl {

/// A MatMul node as ViennaCL's matrix product.
Kernel prepare_vendor_product(Context& context, gpu::Compiler& compiler, const Graph& graph, const Node& node);

}  // namespace tarn::opencl
