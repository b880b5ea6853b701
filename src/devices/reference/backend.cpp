#include "devices/backend_entry.hpp"
#include "devices/host_backend.hpp"
#include "devices/reference/kernels.hpp"
#include "graph/serial_plan.hpp"

namespace tarn::reference {
namespace {

constexpr const char* kDescription = "reference (float64)";

Operands bind(const Graph& graph, const std::vector<ValueId>& values, std::span<const Address> addresses) {
  Operands operands;
  for (size_t i = 0; i < values.size(); ++i) {
    operands.emplace_back(addresses[i].pointer<double>(), graph.values[values[i]]);
  }
  return operands;
}

Kernel prepare(const Graph& graph, const Node& node) {
  const auto launch = [&graph, &node](const tarn::Operands& operands) {
    Operands in = bind(graph, node.inputs, operands.inputs);
    Operands out = bind(graph, node.outputs, operands.outputs);
    std::visit(
        [&](const auto& operation) {
          if constexpr (requires { run(operation, in, out); }) {
            run(operation, in, out);
          } else {
            refuse(graph, node, "reference");
          }
        },
        node.operation);
  };
  return {"eigen", launch};
}

class ReferenceBackend : public HostBackend {
 public:
  std::string description() const override { return kDescription; }
  DType stored_type(DType /*dtype*/) const override { return DType::Float64; }
  std::unique_ptr<Plan> plan(Graph graph) override {
    return std::make_unique<SerialPlan>(*this, std::move(graph), prepare, kAlignment);
  }
};

}  // namespace
}  // namespace tarn::reference

const tarn::BackendEntry tarn::kReferenceEntry{
    [](const DeviceOptions&) -> std::unique_ptr<Backend> { return std::make_unique<reference::ReferenceBackend>(); },
    [] {
      return std::vector<FoundDevice>{{{.backend = "reference"}, reference::kDescription, {}}};
    }};
