#include "devices/cpu/task.hpp"

#include <algorithm>

#include "devices/host_backend.hpp"
#include "tensor/numbers.hpp"

namespace tarn::cpu {

void Task::slide(const Window& window, Direction direction, size_t source) {
  const Footprint footprint(window, direction);
  rows = footprint.result();
  const auto is_pointwise = [](const WindowAxis& axis) {
    return axis.kernel == 1 && axis.stride == 1 && axis.before == 0 && axis.input == axis.output;
  };
  if (!std::ranges::all_of(window.axes, is_pointwise)) uses[source].footprint = footprint;
}

TaskList::TaskList(const Graph& source, simd::Isa instructions, int64_t thread_count)
    : graph(source), isa(instructions), threads(thread_count) {
  for (const GraphValue& value : graph.values)
    buffers.push_back({value.bytes(), value.binding, value.steady, value.half});
  // Cutting samples costs about a barrier for each node.
  double cycles = 1;
  for (const Node& node : graph.nodes) cycles += cycles_of(describe(graph, node));
  tolerated_imbalance_ = 1.1 + kBarrierCycles * static_cast<double>(std::ssize(graph.nodes) * threads) / cycles;
}

BufferId TaskList::add_buffer(int64_t floats) {
  buffers.push_back({to_size(floats) * sizeof(float)});
  return buffers.size() - 1;
}

Partials TaskList::add_partials(Task& task, size_t copy_bytes) {
  const Partials partials{buffers.size(), division(task).workers, round_up(copy_bytes, HostBackend::kAlignment)};
  buffers.push_back({to_size(partials.copies) * partials.copy_bytes});
  task.uses.push_back({partials.buffer, Access::Partial, true});
  return partials;
}

Rows TaskList::rows_or_positions(const Shape& shape) const {
  return 2 * shape.batch() * rows_of(shape).count() < threads ? Rows{1, shape.positions()} : rows_of(shape);
}

int64_t TaskList::affordable_parts(const KernelInfo& work) const {
  const double parts = cycles_of(work) / kBarrierCycles;
  return parts < 4 ? 1 : static_cast<int64_t>(std::min(2 * parts, static_cast<double>(threads)));
}

Task TaskList::per_sample(const Node& node, std::string provider) const {
  Task task{describe(graph, node, std::move(provider)), graph.output(node, 0).shape.batch()};
  for (const ValueId input : node.inputs) task.uses.push_back(read_slice(input));
  for (const ValueId output : node.outputs) task.uses.push_back(write_slice(output));
  return task;
}

Task TaskList::per_row(const Node& node, std::string provider) const {
  Task task = per_sample(node, std::move(provider));
  task.rows = rows_of(graph.output(node, 0).shape);
  return task;
}

KernelInfo TaskList::side_work(const Node& node, std::string name, std::string provider, int64_t floats) {
  return {node.source, std::move(name), std::move(provider), 0, static_cast<double>(to_size(floats) * sizeof(float))};
}

Task spread(Task task, int64_t parts) {
  for (Use& use : task.uses) use = {use.buffer, Access::Whole, use.writes};
  task.run = [all = Region{task.units, {0, task.rows.count()}, task.rows.count(), {0, parts}},
              run = std::move(task.run)](const Call& call) {
    Call each{all, 0, call.operands, call.scratch};
    for (each.part.index = call.first; each.part.index < call.first + call.count; ++each.part.index) run(each);
  };
  task.units = parts;
  task.rows = {};
  task.grain = {};
  return task;
}

}  // namespace tarn::cpu
