// Map and Sum, on the interpreter. Sums are float32 over a few hundred terms, and float64 beyond.

#include <algorithm>

#include "devices/cpu/kernels/interpreter.hpp"
#include "devices/cpu/kernels/kernels.hpp"
#include "devices/cpu/kernels/totals.hpp"
#include "tensor/numbers.hpp"

namespace tarn::cpu {
namespace {

/// A task that reads the node's inputs as a formula of `setup.shape` does, whose broadcasts it notes in `setup`.
Task formula_task(const Node& node, const TaskList& list, Interpreter::Setup& setup) {
  Task task{describe(list.graph, node, "tarn"), setup.shape.rank() > 1 ? setup.shape.batch() : 1};
  task.rows = list.rows_or_positions(setup.shape);
  for (const ValueId input : node.inputs) {
    const Broadcast kind = setup.inputs.emplace_back(broadcast_of(list.graph.values[input].shape, setup.shape));
    const bool is_shared = kind == Broadcast::Scalar || kind == Broadcast::Channel;
    task.uses.push_back({input,
                         is_shared                          ? Access::Whole
                         : kind == Broadcast::SampleChannel ? Access::Unit
                                                            : Access::Slice,
                         false});
  }
  return task;
}

Cost cost_of(const Program& program, const Interpreter::Setup& setup) {
  const auto is_quick = [](const Instruction& step) {
    return step.opcode <= Opcode::Multiply || step.opcode == Opcode::Rectify || step.opcode == Opcode::Clamp;
  };
  const bool is_cheap = setup.shape.rank() > 1 && std::ranges::count(setup.inputs, Broadcast::None) == 1 &&
                        program.code.size() <= 12 && std::ranges::all_of(program.code, is_quick);
  return is_cheap ? Cost::Cheap : Cost::Light;
}

}  // namespace

void add(const op::Map& map, const Node& node, TaskList& list) {
  if (add_norm_grad(map, node, list)) return;
  Interpreter::Setup setup{map.shape, {}, Interpreter::Results::Stored};
  Task task = formula_task(node, list, setup);
  for (const ValueId output : node.outputs) {
    const auto input = static_cast<size_t>(std::ranges::find(node.inputs, output) - node.inputs.begin());
    setup.overwrites.push_back(node.reads(output) ? std::optional(input) : std::nullopt);
    task.uses.push_back(write_slice(output));
  }
  const Interpreter interpreter(list.isa, map.program, setup);
  task.cost = cost_of(map.program, setup);
  task.scratch_floats = interpreter.scratch_floats();
  task.run = [interpreter, per_unit = map.shape.elements() / task.units](const Call& call) {
    interpreter.run(call.operands, call.items(per_unit), call.scratch);
  };
  list.add(std::move(task));
}

void add(const op::Sum& sum, const Node& node, TaskList& list) {
  if (add_norm_sums(sum, node, list)) return;
  Interpreter::Setup setup{sum.shape, {}, Interpreter::Results::Summed};
  Task task = formula_task(node, list, setup);
  const Interpreter interpreter(list.isa, sum.program, setup);
  const size_t results = node.outputs.size();
  const size_t width = sum.per_channel ? to_size(sum.shape.channels()) : 1;
  const Partials partials = list.add_partials(task, results * width * sizeof(double));
  task.scratch_floats = interpreter.scratch_floats();
  task.run = [=, per_unit = sum.shape.elements() / task.units](const Call& call) {
    interpreter.run(call.operands, call.items(per_unit), call.scratch,
                    {call.at<double>(call.operands.size() - 1), results * width});
  };
  list.add(std::move(task));
  add_totals(node, list, partials, static_cast<int64_t>(width));
}

}  // namespace tarn::cpu
