#include "graph/serial_plan.hpp"

#include <algorithm>
#include <chrono>

#include "graph/memory_plan.hpp"
#include "tensor/numbers.hpp"

namespace tarn {

SerialPlan::SerialPlan(Backend& backend, Graph graph, const std::function<Kernel(const Graph&, const Node&)>& prepare,
                       size_t alignment, size_t slack)
    : backend_(backend), graph_(std::move(graph)) {
  std::vector<Lifetime> lifetimes(graph_.values.size());
  for (size_t time = 0; time < graph_.nodes.size(); ++time) {
    const Node& node = graph_.nodes[time];
    for (const ValueId input : node.inputs) lifetimes[input].last = time;
    for (const ValueId output : node.outputs) {
      const Value& value = graph_.values[output];
      const size_t bytes = to_size(value.shape.elements()) * size_of(backend.stored_type(value.dtype));
      if (!value.binding) lifetimes[output] = {bytes, time, time};
    }
    kernels_.push_back(prepare(graph_, node));
    lifetimes.push_back({kernels_.back().workspace_bytes, time, time});
    operands_.resize(std::max(operands_.size(), node.inputs.size() + node.outputs.size()));
  }
  for (Lifetime& lifetime : lifetimes) lifetime.last += slack;
  Placement placement = place(lifetimes, alignment);
  offsets_ = std::move(placement.offsets);
  arena_bytes_ = placement.total_bytes;
}

std::vector<KernelInfo> SerialPlan::kernels() const {
  std::vector<KernelInfo> infos;
  for (size_t i = 0; i < kernels_.size(); ++i) infos.push_back(describe(graph_, graph_.nodes[i], kernels_[i].provider));
  return infos;
}

Operands SerialPlan::operands(size_t node, const Bindings& bindings) {
  const auto address_of = [&](ValueId value) {
    const auto& binding = graph_.values[value].binding;
    return binding ? bindings.tensors[*binding] : bindings.arena + offsets_[value];
  };
  const auto outputs = std::ranges::transform(graph_.nodes[node].inputs, operands_.begin(), address_of).out;
  const auto end = std::ranges::transform(graph_.nodes[node].outputs, outputs, address_of).out;
  return {{operands_.begin(), outputs}, {outputs, end}, bindings.arena + offsets_[graph_.values.size() + node]};
}

void SerialPlan::run(const Bindings& bindings) {
  for (size_t node = 0; node < kernels_.size(); ++node) launch(node, bindings);
}

std::vector<double> SerialPlan::profile(const Bindings& bindings) {
  std::vector<double> seconds;
  backend_.synchronize();
  for (size_t node = 0; node < kernels_.size(); ++node) {
    const auto start = std::chrono::steady_clock::now();
    launch(node, bindings);
    backend_.synchronize();
    seconds.push_back(std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
  }
  return seconds;
}

}  // namespace tarn
