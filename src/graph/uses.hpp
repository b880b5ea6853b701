#pragma once

#include "graph/graph.hpp"

namespace tarn {

/// Finds the nodes that touch a value without a search through the graph, so that a rewrite stays linear. Nodes may
/// change, but not move, while it lives.
class Uses {
 public:
  explicit Uses(const Graph& source);

  /// Must follow a change that gives a node another input or output.
  void update(size_t node);

  /// The indices of the nodes that read `value`, in order.
  std::vector<size_t> readers(ValueId value) const;
  /// The index of the last node before `reader` that writes `value`.
  std::optional<size_t> writer(ValueId value, size_t reader) const;
  /// Whether `value` is in the arena and exactly one node reads it.
  bool has_one_use(ValueId value) const;
  /// Whether node `from` would read the same inputs if it ran just before the later node `to`.
  bool can_delay(size_t from, size_t to) const;

  const Graph& graph;

 private:
  /// For each value, the nodes that read it and those that write it, or once did.
  std::vector<std::vector<size_t>> readers_;
  std::vector<std::vector<size_t>> writers_;
};

}  // namespace tarn
