#include "graph/serial_plan.hpp"

#include <algorithm>

#include "graph/memory_plan.hpp"
#include "system/parallel.hpp"
#include "tensor/numbers.hpp"
#include "tensor/stopwatch.hpp"

namespace tarn {

namespace {

/// Brings the inputs to the host, and the outputs back.
Kernel prepare_exchange(Backend& backend, const Graph& graph, const Node& node) {
  const DType stored = backend.stored_type(DType::Float32);
  std::vector<Array> staged;
  for (const auto* values : {&node.inputs, &node.outputs}) {
    for (const ValueId value : *values) staged.emplace_back(graph.values[value].shape, stored);
  }
  return {"host", [&backend, stored, staged, work = node.as<op::Exchange>()->work](const Operands& operands) mutable {
            const auto convert = [](Array& array, DType dtype) {
              if (array.dtype() != dtype) array = array.as(dtype);
              return array.bytes();
            };
            const size_t inputs = operands.inputs.size();
            std::vector<std::byte*> pointers;
            for (size_t i = 0; i < staged.size(); ++i) {
              if (i < inputs) backend.download(convert(staged[i], stored), operands.inputs[i]);
              pointers.push_back(convert(staged[i], DType::Float32).data());
            }
            (*work)(pointers);
            for (size_t i = inputs; i < staged.size(); ++i) {
              backend.upload(operands.outputs[i - inputs], convert(staged[i], stored));
            }
          }};
}

}  // namespace

SerialPlan::SerialPlan(Backend& backend, Graph graph, const std::function<Kernel(const Graph&, const Node&)>& prepare,
                       size_t alignment, size_t slack)
    : backend_(backend), graph_(std::move(graph)), kernels_(graph_.nodes.size()) {
  for_each_in_parallel(kernels_.size(), [&](size_t index) {
    const Node& node = graph_.nodes[index];
    kernels_[index] =
        node.as<op::Exchange>() != nullptr ? prepare_exchange(backend, graph_, node) : prepare(graph_, node);
  });
  std::vector<Lifetime> lifetimes(graph_.values.size());
  for (size_t time = 0; time < graph_.nodes.size(); ++time) {
    const Node& node = graph_.nodes[time];
    for (const ValueId input : node.inputs) lifetimes[input].last = time;
    for (const ValueId output : node.outputs) {
      const GraphValue& value = graph_.values[output];
      const size_t bytes = to_size(value.shape.elements()) * size_of(backend.stored_type(value.dtype));
      if (!value.binding) lifetimes[output] = {bytes, time, time};
    }
    lifetimes.push_back({kernels_[time].workspace_bytes, time, time});
    operands_.resize(std::max(operands_.size(), node.inputs.size() + node.outputs.size()));
  }
  for (Lifetime& lifetime : lifetimes) lifetime.last += slack;
  Placement placement = place(lifetimes, alignment);
  offsets_ = std::move(placement.offsets);
  arena_bytes_ = placement.total_bytes;
}

std::vector<KernelInfo> SerialPlan::kernels() const {
  std::vector<KernelInfo> infos;
  infos.reserve(kernels_.size());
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
    const Stopwatch stopwatch;
    launch(node, bindings);
    backend_.synchronize();
    seconds.push_back(stopwatch.seconds());
  }
  return seconds;
}

}  // namespace tarn
