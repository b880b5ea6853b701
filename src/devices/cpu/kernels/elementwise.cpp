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
  for (const ValueId input : node.inputs) {
    const Broadcast kind = setup.inputs.emplace_back(broadcast_of(list.graph.values[input].shape, setup.shape));
    task.uses.push_back(kind == Broadcast::None || kind == Broadcast::SampleChannel ? read_slice(input)
                                                                                    : read_whole(input));
  }
  return task;
}

bool is_cheap(const Program& program, const Interpreter::Setup& setup) {
  const auto is_light = [](const Instruction& step) {
    return step.opcode <= Opcode::Multiply || step.opcode == Opcode::Rectify;
  };
  return program.results.size() == 1 && setup.shape.rank() > 1 &&
         std::ranges::count(setup.inputs, Broadcast::None) == 1 && program.code.size() <= 8 &&
         std::ranges::all_of(program.code, is_light);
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
  task.cheap = is_cheap(map.program, setup);
  task.scratch_floats = interpreter.scratch_floats();
  task.run = [interpreter, per_unit = map.shape.elements() / task.units](const Call& call) {
    interpreter.run(call.operands, call.count * per_unit, call.scratch);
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
  const Partials partials = list.add_partials(task.units, results * width * sizeof(double));
  task.uses.push_back(partials.add_to());
  task.scratch_floats = interpreter.scratch_floats();
  task.run = [=, per_unit = sum.shape.elements() / task.units](const Call& call) {
    interpreter.run(call.operands, call.count * per_unit, call.scratch,
                    {call.at<double>(call.operands.size() - 1), results * width});
  };
  list.add(std::move(task));
  add_total(node, list, partials, static_cast<int64_t>(width),
            [=](const Call& call, int64_t column, const auto& total) {
              for (size_t i = 0; i < results; ++i)
                call.at(1 + i)[column] = static_cast<float>(total(static_cast<int64_t>(i * width) + column));
            });
}

}  // namespace tarn::cpu
