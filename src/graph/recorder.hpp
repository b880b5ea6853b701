#pragma once

#include <string>
#include <unordered_map>
#include <vector>

#include "graph/graph.hpp"
#include "graph/tape.hpp"

namespace tarn {

/// While it lives, the operations called on this thread join `graph` instead of running.
class Recorder {
 public:
  Recorder(Graph& graph, Device device, BatchShare share = {});
  Recorder(const Recorder&) = delete;
  Recorder& operator=(const Recorder&) = delete;
  ~Recorder();

  /// The value that stands for `tensor`; a real tensor is bound on first sight.
  ValueId value_of(const Tensor& tensor);
  /// A symbolic tensor for a value of the graph.
  Tensor tensor_of(ValueId value) const;
  /// Binds a result of the recording to a new real tensor, and returns that.
  Tensor materialize(const Tensor& result);

  void append(Operation operation, const Tensors& inputs, const Tensors& outputs);

  Graph& graph() { return graph_; }
  const BatchShare& share() const { return share_; }
  /// The real tensors, indexed by `Value::binding`.
  const Tensors& bound() const { return bound_; }
  /// Throws if the graph writes a tensor that shares memory with another, which no plan could order.
  void check_no_overlap() const;

 private:
  void bind(ValueId value, const Tensor& tensor);

  Graph& graph_;
  Device device_;
  BatchShare share_;
  uint64_t number_;
  Recorder* outer_;
  /// What is recorded does not belong to a forward pass that may be under way outside.
  Tape::Scope untaped_{nullptr};
  Tensors bound_;
  std::unordered_multimap<const Storage*, ValueId> bindings_;
};

/// While it lives, recorded operations name `source` as their origin. Nested scopes give "block/conv".
class SourceScope {
 public:
  explicit SourceScope(const std::string& source);
  SourceScope(const SourceScope&) = delete;
  SourceScope& operator=(const SourceScope&) = delete;
  ~SourceScope();

 private:
  std::string outer_;
};

/// A tensor that has a shape and an identity, but no device and no values.
Tensor placeholder(const Shape& shape);

/// Whether this thread records its operations instead of running them.
bool is_recording();

/// The share of the step that this thread is recording; the whole batch if there is none.
const BatchShare& current_share();

/// Runs or records an operation that gives new tensors.
Tensors emit(const Operation& operation, const Tensors& inputs, const std::vector<Value>& results);
/// Runs or records an operation that writes existing tensors.
void emit_into(Operation operation, const Tensors& inputs, const Tensors& outputs);

}  // namespace tarn
