#pragma once

#include <string>
#include <unordered_map>
#include <vector>

#include "graph/graph.hpp"
#include "graph/tape.hpp"
#include "tensor/device_memory.hpp"

namespace tarn {

/// While it lives, the operations called on this thread join `graph` instead of running.
class Recorder {
 public:
  /// While it lives, operations run at once, whatever is being recorded or taped.
  class Pause : ScopedValue<Recorder*> {
   public:
    Pause();

   private:
    Tape::Scope untaped_{nullptr};
    HostFence open_{false};
  };

  Recorder(Graph& graph, Device device, Shard share = {});

  /// The value that stands for `tensor`; a real tensor is bound on first sight.
  ValueId value_of(const Tensor& tensor);
  /// A symbolic tensor for a value of the graph.
  Tensor tensor_of(ValueId value) const;
  /// A new value of the graph with a tensor's shape and type, and if that is a mask, its window.
  Tensor symbol_like(const Tensor& tensor);
  /// Binds a result of the recording to a new real tensor, and returns that.
  Tensor materialize(const Tensor& result);

  void append(Operation operation, const Tensors& inputs, const Tensors& outputs);

  /// Whether the device will run the graph. One that is only read, as by the export, keeps to the common operations.
  bool will_run = false;
  /// If set, it is shown each operation that is appended.
  std::function<void(const Operation&, const Tensors& inputs, const Tensors& outputs)> on_append;

  Graph& graph() { return graph_; }
  uint64_t number() const { return number_; }
  const Shard& share() const { return share_; }
  /// The real tensors, indexed by `GraphValue::binding`.
  const Tensors& bound() const { return bound_; }
  /// Throws if the graph writes a tensor that shares memory with another, which no plan could order.
  void check_no_overlap() const;

 private:
  void bind(ValueId value, const Tensor& tensor);

  Graph& graph_;
  Device device_;
  Shard share_;
  uint64_t number_;
  ScopedValue<Recorder*> active_;
  /// What is recorded does not belong to a forward pass that may be under way outside.
  Tape::Scope untaped_{nullptr};
  Tensors bound_;
  std::unordered_multimap<const Storage*, ValueId> bindings_;
};

/// While it lives, recorded operations name `source` as their origin. Nested scopes give "block/conv".
struct SourceScope : ScopedValue<std::string> {
  explicit SourceScope(const std::string& source);
};

/// A tensor that has a shape and an identity, but no device and no values.
Tensor placeholder(const Shape& shape);

/// Whether this thread records its operations instead of running them.
bool is_recording();

/// Whether a composite function should emit its own operation, and not its definition.
bool takes_composites(const Device& device);

/// Whether a tensor is symbolic, and not of what this thread is recording.
bool is_from_other_recording(const Tensor& tensor);

/// The share of the step that this thread is recording; the whole batch if there is none.
const Shard& current_shard();

/// What a mean over this process's rows adds to that of the whole batch.
Tensor part_of_mean(const Tensor& mean);

/// Runs or records an operation that gives new tensors.
Tensors emit(const Operation& operation, const Tensors& inputs, const std::vector<GraphValue>& results);
/// Runs or records an operation that writes existing tensors.
void emit_into(Operation operation, const Tensors& inputs, const Tensors& outputs);

}  // namespace tarn
