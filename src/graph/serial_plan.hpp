#pragma once

#include <functional>

#include "graph/backend.hpp"

namespace tarn {

/// The memory of one kernel launch, in the order of the node's inputs and outputs.
struct Operands {
  std::span<const Address> inputs;
  std::span<const Address> outputs;
  Address workspace;
};

/// A node made ready to run. Launching it allocates nothing, waits for nothing and keeps no state.
struct Kernel {
  std::string provider;
  std::function<void(const Operands&)> launch;
  size_t workspace_bytes = 0;
};

/// The plan of a device that runs one kernel per node, one after the other.
class SerialPlan : public Plan {
 public:
  /// Prepares the nodes on all cores, and places values and workspaces in the arena at multiples of `alignment`.
  /// Memory rests for `slack` nodes before it is used again, so that a device may overlap independent kernels.
  SerialPlan(Backend& backend, Graph graph, const std::function<Kernel(const Graph&, const Node&)>& prepare,
             size_t alignment, size_t slack = 0);

  size_t arena_bytes() const override { return arena_bytes_; }
  std::vector<KernelInfo> kernels() const override;
  void run(const Bindings& bindings) override;
  /// Times each kernel on the host's clock, waiting for the device after each.
  std::vector<double> profile(const Bindings& bindings) override;

 protected:
  const Graph& graph() const { return graph_; }
  const Kernel& kernel(size_t node) const { return kernels_[node]; }
  /// The result is good until the next call.
  Operands operands(size_t node, const Bindings& bindings);
  void launch(size_t node, const Bindings& bindings) { kernels_[node].launch(operands(node, bindings)); }

 private:
  Backend& backend_;
  Graph graph_;
  std::vector<Kernel> kernels_;
  /// For each value, then for each kernel's workspace.
  std::vector<size_t> offsets_;
  size_t arena_bytes_ = 0;
  std::vector<Address> operands_;
};

}  // namespace tarn
