// The rewrites that spare copies.

#include <algorithm>

#include "graph/rewrites.hpp"
#include "graph/uses.hpp"

namespace tarn {
namespace {

/// The walk of a node that meets each element of its input once.
const Walk* reordering_of(const Graph& graph, const Node& node) {
  const auto* rearrange = node.as<op::Rearrange>();
  return rearrange != nullptr && graph.input(node, 0).bytes() == graph.output(node, 0).bytes() ? &rearrange->walk
                                                                                               : nullptr;
}

/// Whether a value stays as it is from its first use to the end of the graph.
bool lasts(const Uses& uses, ValueId value) {
  const GraphValue& about = uses.graph.values[value];
  return !about.binding || (about.half != Half::First && !uses.writer(value, uses.graph.nodes.size()));
}

}  // namespace

void fuse_rearranges(Graph& graph) {
  Uses uses(graph);
  for (size_t index = 0; index < graph.nodes.size(); ++index) {
    Node& node = graph.nodes[index];
    const Walk* const second = reordering_of(graph, node);
    if (second == nullptr || graph.input(node, 0).binding) continue;
    const Node& before = graph.nodes[uses.writer(node.inputs[0], index).value()];
    const Walk* const first = reordering_of(graph, before);
    if (first == nullptr || !lasts(uses, before.inputs[0])) continue;
    const std::optional<Walk> both = composed(*first, *second);
    if (!both || !(uses.has_one_use(node.inputs[0]) || is_straight(*first))) continue;
    node = {op::Rearrange{*both}, before.inputs, node.outputs, node.source};
    uses.update(index);
  }
  drop_dead_work(graph);
}

std::vector<ValueId> drop_plain_copies(Graph& graph) {
  const Uses uses(graph);
  std::vector<ValueId> homes(graph.values.size());
  for (ValueId value = 0; value < homes.size(); ++value) homes[value] = value;
  std::vector<Node> kept;
  for (const Node& node : graph.nodes) {
    const Walk* const walk = reordering_of(graph, node);
    const bool is_plain = walk != nullptr && is_straight(*walk);
    if (is_plain && !graph.output(node, 0).binding && lasts(uses, node.inputs[0])) {
      homes[node.outputs[0]] = homes[node.inputs[0]];
    } else if (is_plain && graph.output(node, 0).half != Half::Both && homes[node.inputs[0]] == node.inputs[0] &&
               uses.has_one_use(node.inputs[0])) {
      homes[node.inputs[0]] = node.outputs[0];
    } else {
      kept.push_back(node);
    }
  }
  graph.nodes = std::move(kept);
  return homes;
}

}  // namespace tarn
