#include "devices/cpu/onednn/onednn.hpp"

#include "devices/cpu/onednn/kernels.hpp"
#include "tensor/fail.hpp"

namespace tarn::cpu {

void require_onednn() {}

bool add_onednn(const Node& node, TaskList& list) {
  const onednn::OneThread one_thread;
  try {
    return onednn::add_convolution(node, list) || onednn::add_pooling(node, list) ||
           onednn::add_batch_norm(node, list) || onednn::add_matmul(node, list);
  } catch (const dnnl::error& error) {
    fail("{}: oneDNN cannot run {} on {}: {}", node.source.empty() ? "cpu" : node.source, name_of(node.operation),
         list.graph.input(node, 0).shape.str(), error.what());
  }
}

}  // namespace tarn::cpu
