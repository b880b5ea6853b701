#include "devices/gpu/prepare.hpp"

#include "devices/gpu/operations.hpp"
#include "graph/rewrites.hpp"

namespace tarn::gpu {

void rewrite(Graph& graph, bool fusion) {
  lower_batch_norm(graph);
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
