#include "devices/gpu/prepare.hpp"

#include "devices/gpu/operations.hpp"
#include "graph/rewrites.hpp"

namespace tarn::gpu {

void rewrite(Graph& graph, bool fusion, bool lowers_batch_norm) {
  constexpr size_t kMostTensors = 56;  // leaves 128 bytes of arguments for constants and sizes
  if (lowers_batch_norm) lower_batch_norm(graph);
  split_wide_formulas(graph, kMostTensors);
  if (!fusion) return;
  shrink_around_max_pool(graph);
  fuse_maps(graph);
}

Kernel prepare(Compiler& compiler, const Graph& graph, const Node& node) {
  Recipe recipe(compiler, graph, node);
  std::visit(
      [&](const auto& operation) {
        if constexpr (requires { add(recipe, operation); }) {
          add(recipe, operation);
        } else {
          refuse(graph, node, compiler.dialect() == Dialect::Cuda ? "cuda" : "opencl");
        }
      },
      node.operation);
  return recipe.finish();
}

}  // namespace tarn::gpu
