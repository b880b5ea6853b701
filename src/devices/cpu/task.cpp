#include "devices/cpu/task.hpp"

#include <algorithm>

#include "devices/host_backend.hpp"
#include "tensor/numbers.hpp"

namespace tarn::cpu {

TaskList::TaskList(const Graph& source, simd::Isa instructions, int64_t team_size)
    : graph(source), isa(instructions), threads(team_size) {
  for (const Value& value : graph.values) buffers.push_back({value.bytes(), value.binding});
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
