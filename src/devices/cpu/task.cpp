#include "devices/cpu/task.hpp"

#include <algorithm>

#include "devices/host_backend.hpp"
#include "tensor/numbers.hpp"

namespace tarn::cpu {

int64_t parts_per_unit(int64_t units, double flops, int64_t threads) {
  constexpr double kFlopsPerPart = 1e6;
  const double affordable = flops / static_cast<double>(units) / kFlopsPerPart;
  return std::max<int64_t>(std::min(threads / units, static_cast<int64_t>(affordable)), 1);
}

TaskList::TaskList(const Graph& source, simd::Isa instructions, int64_t team_size)
    : graph(source), isa(instructions), threads(team_size) {
  for (const Value& value : graph.values) buffers.push_back({value.bytes(), value.binding, value.steady});
}

BufferId TaskList::add_buffer(int64_t floats) {
  buffers.push_back({to_size(floats) * sizeof(float)});
  return buffers.size() - 1;
}

Partials TaskList::add_partials(int64_t units, size_t copy_bytes) {
  const Partials partials{buffers.size(), std::min(units, threads), round_up(copy_bytes, HostBackend::kAlignment)};
  buffers.push_back({to_size(partials.copies) * partials.copy_bytes});
  return partials;
}

Task TaskList::divided(Task task) const {
  const int64_t parts = parts_per_unit(task.units, task.info.flops);
  if (parts == 1) return task;
  std::vector<size_t> unit_bytes;
  for (Use& use : task.uses) {
    unit_bytes.push_back(use.access == Access::Slice ? buffers[use.buffer].bytes / to_size(task.units) : 0);
    if (use.access == Access::Slice) use.access = Access::Whole;
  }
  task.units *= parts;
  // There are no more units than threads, so each call is for one.
  task.run = [parts, unit_bytes, run = std::move(task.run)](const Call& call) {
    const int64_t unit = call.first / parts;
    std::array<std::byte*, 4> operands{};
    for (size_t i = 0; i < unit_bytes.size(); ++i) operands.at(i) = call.operands[i] + unit_bytes[i] * to_size(unit);
    run({unit, 1, std::span(operands).first(unit_bytes.size()), call.scratch, {call.first % parts, parts}});
  };
  return task;
}

Task TaskList::per_sample(const Node& node, std::string provider) const {
  Task task{describe(graph, node, std::move(provider)), graph.output(node, 0).shape.batch()};
  for (const ValueId input : node.inputs) task.uses.push_back(read_slice(input));
  for (const ValueId output : node.outputs) task.uses.push_back(write_slice(output));
  return task;
}

KernelInfo TaskList::side_work(const Node& node, std::string name, std::string provider, int64_t floats) {
  return {node.source, std::move(name), std::move(provider), 0, static_cast<double>(to_size(floats) * sizeof(float))};
}

}  // namespace tarn::cpu
