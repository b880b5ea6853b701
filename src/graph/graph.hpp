#pragma once

#include <optional>
#include <string>
#include <vector>

#include "graph/operation.hpp"
#include "tarn/step.hpp"

namespace tarn {

using ValueId = size_t;

/// A graph may run in two halves. The second starts at the first node that touches a value of its own.
enum class Half : uint8_t { Both, First, Second };

/// A tensor in a graph.
struct GraphValue {
  Shape shape;
  DType dtype = DType::Float32;
  /// Set for a tensor that exists outside the graph: its place among the bindings of a run. Such a value may be
  /// overwritten; any other is written once and lives in the arena.
  std::optional<size_t> binding{};
  /// A parameter that a replayed graph only reads, such as a weight in inference.
  bool steady = false;
  /// When a bound value is there.
  Half half = Half::Both;

  size_t bytes() const { return static_cast<size_t>(shape.elements()) * size_of(dtype); }
  bool operator==(const GraphValue&) const = default;
};

struct Node {
  Operation operation;
  std::vector<ValueId> inputs;
  std::vector<ValueId> outputs;
  /// The layer, or other part of the step, that asked for the operation.
  std::string source{};

  /// The operation if it is a `T`, otherwise null.
  template <class T>
  const T* as() const {
    return std::get_if<T>(&operation);
  }
  bool reads(ValueId value) const;
  bool writes(ValueId value) const;
  bool operator==(const Node&) const = default;
};

/// Operations in the order they were called.
struct Graph {
  std::vector<GraphValue> values;
  std::vector<Node> nodes;
  /// True for a Step: every run has the same bindings and arena.
  bool replayed = false;

  ValueId add_value(const Shape& shape, DType dtype = DType::Float32);
  const GraphValue& input(const Node& node, size_t index) const { return values[node.inputs[index]]; }
  const GraphValue& output(const Node& node, size_t index) const { return values[node.outputs[index]]; }

  bool operator==(const Graph&) const = default;
};

/// For each binding, whether a node writes it.
std::vector<bool> written_bindings(const Graph& graph);

/// The operation's name, with the kind for a pooling: "conv", "max_pool_grad".
std::string name_of(const Operation& operation);

/// The name, arithmetic and traffic of a node.
KernelInfo describe(const Graph& graph, const Node& node, std::string provider = {});

/// Whether a result takes so many terms of one sample that a plain float32 sum would be far off.
bool has_long_sums(const Graph& graph, const Node& node);

/// Throws the Error for an operation that a device cannot run.
[[noreturn]] void refuse(const Graph& graph, const Node& node, std::string_view backend);

}  // namespace tarn
