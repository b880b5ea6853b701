// Map, Sum and Moments, all on the interpreter. Sums are float32 within a call and float64 across calls and threads.

#include <algorithm>

#include "devices/cpu/kernels/interpreter.hpp"
#include "devices/cpu/kernels/kernels.hpp"
#include "tensor/numbers.hpp"

namespace tarn::cpu {
namespace {

constexpr const char* kProvider = "tarn";

/// A task that reads the node's inputs as a formula of `setup.shape` does, whose broadcasts it notes in `setup`.
Task formula_task(const Node& node, const TaskList& list, Interpreter::Setup& setup) {
  Task task{describe(list.graph, node, kProvider), setup.shape.rank() > 1 ? setup.shape.batch() : 1};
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

/// Adds the task that calls `finish(call, column, sum)`, where `sum(i)` is the total of all threads' double `i`.
void add_total(const Node& node, TaskList& list, const Partials& partials, int64_t columns, auto finish) {
  Task task{TaskList::side_work(node, "sum_threads", kProvider, columns), 1, {read_whole(partials.buffer)}};
  for (const ValueId output : node.outputs) task.uses.push_back(write_slice(output));
  task.run = [=](const Call& call) {
    const auto sum = [&](int64_t index) {
      double total = 0;
      for (int64_t thread = 0; thread < partials.copies; ++thread)
        total += partials.copy(call.at<double>(0), thread)[index];
      return total;
    };
    for (int64_t column = 0; column < columns; ++column) finish(call, column, sum);
  };
  list.add(std::move(task));
}

}  // namespace

bool add_map(const Node& node, TaskList& list) {
  const auto* map = node.as<op::Map>();
  if (map == nullptr) return false;
  Interpreter::Setup setup{map->shape, {}, Interpreter::Results::Stored};
  Task task = formula_task(node, list, setup);
  for (const ValueId output : node.outputs) {
    const auto input = static_cast<size_t>(std::ranges::find(node.inputs, output) - node.inputs.begin());
    setup.overwrites.push_back(node.reads(output) ? std::optional(input) : std::nullopt);
    task.uses.push_back(write_slice(output));
  }
  const Interpreter interpreter(list.isa, map->program, setup);
  task.cheap = is_cheap(map->program, setup);
  task.scratch_floats = interpreter.scratch_floats();
  task.run = [interpreter, per_unit = map->shape.elements() / task.units](const Call& call) {
    interpreter.run(call.operands, call.count * per_unit, call.scratch);
  };
  list.add(std::move(task));
  return true;
}

bool add_sum(const Node& node, TaskList& list) {
  const auto* sum = node.as<op::Sum>();
  if (sum == nullptr) return false;
  Interpreter::Setup setup{sum->shape, {}, Interpreter::Results::Summed};
  Task task = formula_task(node, list, setup);
  const Interpreter interpreter(list.isa, sum->program, setup);
  const size_t results = node.outputs.size();
  const size_t width = sum->per_channel ? to_size(sum->shape.channels()) : 1;
  const Partials partials = list.add_partials(task.units, results * width * sizeof(double));
  task.uses.push_back(partials.add_to());
  task.scratch_floats = interpreter.scratch_floats();
  task.run = [=, per_unit = sum->shape.elements() / task.units](const Call& call) {
    interpreter.run(call.operands, call.count * per_unit, call.scratch);
    auto* const totals = call.at<double>(call.operands.size() - 1);
    for (size_t i = 0; i < results; ++i)
      interpreter.add_sums(i, call.count * per_unit, call.scratch, {totals + i * width, width});
  };
  list.add(std::move(task));
  add_total(node, list, partials, static_cast<int64_t>(width),
            [=](const Call& call, int64_t column, const auto& total) {
              for (size_t i = 0; i < results; ++i)
                call.at(1 + i)[column] = static_cast<float>(total(static_cast<int64_t>(i * width) + column));
            });
  return true;
}

// Each call sums the offsets from a rough mean of its own, and their squares. Those are small enough for float32 even
// if the mean is far from zero, and they turn into plain sums in float64.
bool add_moments(const Node& node, TaskList& list) {
  if (node.as<op::Moments>() == nullptr) return false;
  const Shape shape = list.graph.input(node, 0).shape;
  const int64_t channels = shape.channels();
  const Program offsets{
      {{Opcode::Input, {0}}, {Opcode::Input, {1}}, {Opcode::Subtract, {0, 1}}, {Opcode::Multiply, {2, 2}}}, {2, 3}};
  const Interpreter interpreter(list.isa, offsets,
                                {shape, {Broadcast::None, Broadcast::Channel}, Interpreter::Results::Summed});
  const Partials partials = list.add_partials(shape.batch(), 2 * to_size(channels) * sizeof(double));

  Task task{describe(list.graph, node, kProvider), shape.batch(), {read_slice(node.inputs[0]), partials.add_to()}};
  task.scratch_floats = interpreter.scratch_floats() + 5 * channels;
  task.run = [=](const Call& call) {
    constexpr int64_t kProbes = 4;
    const int64_t cells = call.count * shape.cells();
    const std::span sums(reinterpret_cast<double*>(call.scratch + interpreter.scratch_floats()), 2 * to_size(channels));
    float* const center = call.scratch + interpreter.scratch_floats() + 4 * channels;
    std::fill_n(center, channels, 0.0F);
    for (int64_t probe = 0; probe < kProbes; ++probe) {
      const float* cell = call.at(0) + (2 * probe + 1) * cells / (2 * kProbes + 1) * channels;
      for (int64_t c = 0; c < channels; ++c) center[c] += cell[c] / kProbes;
    }
    interpreter.run(std::array{call.operands[0], reinterpret_cast<std::byte*>(center)}, cells * channels, call.scratch);
    std::ranges::fill(sums, 0.0);
    interpreter.add_sums(0, cells * channels, call.scratch, sums.first(to_size(channels)));
    interpreter.add_sums(1, cells * channels, call.scratch, sums.last(to_size(channels)));
    auto* const totals = call.at<double>(1);
    for (int64_t c = 0; c < channels; ++c) {
      const double shifted = static_cast<double>(cells) * center[c];
      totals[c] += sums[to_size(c)] + shifted;
      totals[channels + c] += sums[to_size(channels + c)] + center[c] * (2 * sums[to_size(c)] + shifted);
    }
  };
  list.add(std::move(task));
  const auto count = static_cast<double>(shape.batch() * shape.cells());
  add_total(node, list, partials, channels, [=](const Call& call, int64_t c, const auto& total) {
    const double mean = total(c) / count;
    call.at(1)[c] = static_cast<float>(mean);
    call.at(2)[c] = static_cast<float>(std::max(total(channels + c) / count - mean * mean, 0.0));
  });
  return true;
}

}  // namespace tarn::cpu
