// The rewrites around convolution, ReLU and max pooling.

#include <algorithm>
#include <limits>
#include <utility>

#include "graph/recorder.hpp"
#include "graph/rewrites.hpp"
#include "graph/uses.hpp"

namespace tarn {
namespace {

template <class PoolOp>
bool is_max(const Node& node) {
  return node.as<PoolOp>() != nullptr && node.as<PoolOp>()->kind == op::PoolKind::Max;
}

/// If `node` is a Map that applies `opcode` to its inputs in order and does nothing else, the opcode's constant.
std::optional<double> slope_if(const Graph& graph, const Node& node, Opcode opcode) {
  const auto* map = node.as<op::Map>();
  const size_t operands = arity(opcode);
  if (map == nullptr || node.inputs.size() != operands || map->program.code.size() != operands + 1 ||
      map->program.results != std::vector{operands}) {
    return std::nullopt;
  }
  const Instruction& last = map->program.code.back();
  const bool spreads = std::ranges::any_of(node.inputs, [&](ValueId v) { return graph.values[v].shape != map->shape; });
  return last.opcode == opcode && last.operands[0] == 0 && !spreads ? std::optional(last.constant) : std::nullopt;
}

/// If `node` is a ReLU, or one with an upper limit as ReLU6 has, that limit.
std::optional<double> relu_ceiling(const Graph& graph, const Node& node) {
  if (slope_if(graph, node, Opcode::Rectify) == 0.0) return std::numeric_limits<double>::infinity();
  const auto* map = node.as<op::Map>();
  if (map == nullptr || map->shape != graph.input(node, 0).shape) return std::nullopt;
  const double ceiling = map->program.code[map->program.code.back().operands[2]].constant;
  const bool is_clamp = map->program == compile_formulas(std::vector{ops::clamp(placeholder({}), 0, ceiling)}).program;
  return is_clamp ? std::optional(ceiling) : std::nullopt;
}

void reshape_map(Node& node, const Shape& shape) { std::get<op::Map>(node.operation).shape = shape; }

/// The nodes of "rectify, pool" and, in training, of "pool gradient, rectify gradient".
struct RectifiedPool {
  size_t rectify;
  size_t pool;
  std::optional<size_t> pool_grad{};
  size_t rectify_grad = 0;
};

std::optional<RectifiedPool> match_rectified_pool(const Graph& graph, const Uses& uses, size_t pool_index) {
  const Node& pool = graph.nodes[pool_index];
  if (!is_max<op::Pool>(pool)) return std::nullopt;
  const ValueId rectified = pool.inputs[0];
  const auto rectify = uses.writer(rectified, pool_index);
  if (!rectify || graph.values[rectified].binding || !uses.can_delay(*rectify, pool_index)) return std::nullopt;
  const auto slope = slope_if(graph, graph.nodes[*rectify], Opcode::Rectify);
  if (!slope || *slope < 0) return std::nullopt;

  const std::vector<size_t> readers = uses.readers(rectified);
  if (pool.outputs.size() == 1)
    return readers.size() == 1 ? std::optional(RectifiedPool{*rectify, pool_index}) : std::nullopt;

  // The winner of an all-negative window changes, so only the gradient, which is zero there, may read the mask.
  if (readers.size() != 2 || !uses.has_one_use(pool.outputs[op::Pool::kMask])) return std::nullopt;
  const size_t pool_grad = uses.readers(pool.outputs[op::Pool::kMask]).front();
  const ValueId spread = graph.nodes[pool_grad].outputs[0];
  const Node& rectify_grad = graph.nodes[readers[1]];
  const auto pooled_writer = uses.writer(pool.outputs[0], readers[1]);
  if (!is_max<op::PoolGrad>(graph.nodes[pool_grad]) || !uses.has_one_use(spread) || pooled_writer != pool_index ||
      slope_if(graph, rectify_grad, Opcode::RectifyGrad) != slope ||
      rectify_grad.inputs != std::vector{spread, rectified}) {
    return std::nullopt;
  }
  return RectifiedPool{*rectify, pool_index, pool_grad, readers[1]};
}

/// Lets two nodes in a chain trade places, with a new value of the pooled shape between them.
void swap_chained(Graph& graph, Uses& uses, size_t first, size_t second, const Shape& pooled) {
  Node& early = graph.nodes[first];
  Node& late = graph.nodes[second];
  std::swap(early, late);
  const ValueId between = graph.add_value(pooled);
  early.inputs[0] = std::exchange(late.inputs[0], between);
  late.outputs[0] = std::exchange(early.outputs[0], between);
  uses.update(first);
  uses.update(second);
}

void pool_before_rectifying(Graph& graph, Uses& uses, const RectifiedPool& match) {
  const ValueId pooled = graph.nodes[match.pool].outputs[0];
  const Shape shape = graph.values[pooled].shape;
  reshape_map(graph.nodes[match.rectify], shape);
  swap_chained(graph, uses, match.rectify, match.pool, shape);
  if (!match.pool_grad) return;
  reshape_map(graph.nodes[match.rectify_grad], shape);
  graph.nodes[match.rectify_grad].inputs[1] = pooled;
  swap_chained(graph, uses, *match.pool_grad, match.rectify_grad, shape);
}

/// The index of the max pooling gradient that gives node `reader` its first input, if its operands are still good
/// there and every window has a winner.
std::optional<size_t> max_pool_grad_before(const Graph& graph, const Uses& uses, size_t reader) {
  const auto writer = uses.writer(graph.nodes[reader].inputs[0], reader);
  if (!writer || !is_max<op::PoolGrad>(graph.nodes[*writer]) || !uses.can_delay(*writer, reader)) return std::nullopt;
  const auto pool = uses.writer(graph.nodes[*writer].inputs[op::PoolGrad::kMask], *writer);
  const bool from_max =
      pool && (is_max<op::Pool>(graph.nodes[*pool]) || graph.nodes[*pool].as<op::ConvPool>() != nullptr);
  return from_max ? writer : std::nullopt;
}

/// A max pooling's gradient only moves values within a channel, so it does not change their sum.
void sum_before_spreading(Graph& graph, Uses& uses, size_t index) {
  Node& node = graph.nodes[index];
  auto* sum = std::get_if<op::Sum>(&node.operation);
  if (sum == nullptr || sum->program.code.size() != 1 || node.inputs.empty()) return;
  if (const auto pool_grad = max_pool_grad_before(graph, uses, index)) {
    node.inputs[0] = graph.nodes[*pool_grad].inputs[0];
    sum->shape = graph.input(node, 0).shape;
    uses.update(index);
  }
}

void fuse_forward(Graph& graph, Uses& uses, size_t pool_index, const AcceptFusion& accept) {
  Node& pool = graph.nodes[pool_index];
  if (!is_max<op::Pool>(pool) || !uses.has_one_use(pool.inputs[0])) return;
  const size_t conv_index = uses.writer(pool.inputs[0], pool_index).value();
  const Node& conv = graph.nodes[conv_index];
  if (conv.as<op::Conv>() == nullptr || !uses.can_delay(conv_index, pool_index)) return;

  op::ConvPool fused{{*conv.as<op::Conv>(), pool.as<op::Pool>()->window}};
  Node* next = uses.has_one_use(pool.outputs[0]) ? &graph.nodes[uses.readers(pool.outputs[0]).front()] : nullptr;
  fused.relu = next == &pool + 1 && slope_if(graph, *next, Opcode::Rectify) == 0.0;
  if (!accept(fused, graph.input(graph.nodes[pool_index], 0).shape.batch())) return;
  pool = {fused, conv.inputs, pool.outputs, conv.source};
  if (fused.relu) {
    pool.outputs[0] = next->outputs[0];
    next->outputs.clear();
  }
  uses.update(pool_index);
}

template <class Dense, class Fused>
void fuse_backward(Graph& graph, Uses& uses, size_t index, const AcceptFusion& accept) {
  Node& node = graph.nodes[index];
  if (node.as<Dense>() == nullptr) return;
  const auto found = max_pool_grad_before(graph, uses, index);
  if (!found) return;
  const Node& pool_grad = graph.nodes[*found];
  const Fused fused{{*node.as<Dense>(), pool_grad.as<op::PoolGrad>()->window}};
  if (!accept(fused, graph.input(graph.nodes[index], 0).shape.batch())) return;
  node.operation = fused;
  node.inputs = {pool_grad.inputs[op::PoolGrad::kGrad], node.inputs.back(), pool_grad.inputs[op::PoolGrad::kMask]};
  uses.update(index);
}

}  // namespace

void shrink_around_max_pool(Graph& graph) {
  Uses uses(graph);
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    if (const auto match = match_rectified_pool(graph, uses, i)) pool_before_rectifying(graph, uses, *match);
    sum_before_spreading(graph, uses, i);
  }
  drop_dead_work(graph);
}

void fuse_conv_pool(Graph& graph, const AcceptFusion& accept) {
  Uses uses(graph);
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    fuse_forward(graph, uses, i, accept);
    fuse_backward<op::ConvInputGrad, op::ConvPoolInputGrad>(graph, uses, i, accept);
    fuse_backward<op::ConvWeightGrad, op::ConvPoolWeightGrad>(graph, uses, i, accept);
  }
  drop_dead_work(graph);
}

void fuse_conv_relu(Graph& graph, const AcceptFusion& accept) {
  Uses uses(graph);
  for (size_t i = 0; i + 1 < graph.nodes.size(); ++i) {
    Node& conv = graph.nodes[i];
    Node& next = graph.nodes[i + 1];
    if (conv.as<op::Conv>() == nullptr || !uses.has_one_use(conv.outputs[0]) || next.inputs != conv.outputs) continue;
    const op::Conv fused{*conv.as<op::Conv>(), relu_ceiling(graph, next)};
    if (!fused.relu_ceiling || !accept(fused, graph.input(next, 0).shape.batch())) continue;
    conv.operation = fused;
    conv.outputs = std::exchange(next.outputs, {});
    uses.update(i);
  }
  drop_dead_work(graph);
}

}  // namespace tarn
