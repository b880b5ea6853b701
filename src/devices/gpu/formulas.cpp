// Map and Sum, whose programs become macros that kernels/map.cl and kernels/sum.cl expand.

#include <fmt/core.h>

#include <algorithm>
#include <bit>

#include "devices/gpu/operations.hpp"
#include "tensor/numbers.hpp"

namespace tarn::gpu {
namespace {

/// Constants are arguments, so that formulas which differ only in them share a program. Past this many they are not.
constexpr size_t kMaxConstantArguments = 24;
/// The row length of a map that has no per-channel operand.
constexpr int64_t kFlatColumns = 2048;

struct Operand {
  Place place;
  Broadcast broadcast = Broadcast::None;
};

struct Formulas {
  Program program;
  std::vector<Operand> inputs;
  std::vector<Place> outputs;
  int64_t positions = 1;

  bool has(Broadcast broadcast) const { return std::ranges::count(inputs, broadcast, &Operand::broadcast) > 0; }
};

Formulas formulas_of(const Recipe& recipe, const Program& program, const Shape& shape) {
  Formulas formulas{program, {}, {}, shape.positions()};
  for (size_t i = 0; i < recipe.inputs(); ++i) {
    formulas.inputs.push_back({recipe.input(i), broadcast_of(recipe.input_value(i).shape, shape)});
  }
  for (size_t i = 0; i < recipe.outputs(); ++i) formulas.outputs.push_back(recipe.output(i));
  return formulas;
}

/// The formulas that pass each source on unchanged.
Formulas copies(const std::vector<Place>& sources, std::vector<Place> targets) {
  Formulas formulas{{}, {}, std::move(targets)};
  for (size_t i = 0; i < sources.size(); ++i) {
    formulas.program.results.push_back(formulas.program.append({.opcode = Opcode::Input, .operands = {i}}));
    formulas.inputs.push_back({sources[i]});
  }
  return formulas;
}

const char* load_pattern(Broadcast broadcast) {
  switch (broadcast) {
    case Broadcast::Scalar: return "(T)(scalar{})";
    case Broadcast::Channel: return "load(in{} + column)";
    case Broadcast::SampleChannel: return "load(in{} + row / POSITIONS * COLUMNS + column)";
    case Broadcast::Position: return "(T)(in{}[row])";
    default: return "load(in{} + at)";
  }
}

/// Fields 0 to 2 are the operands, and 3 is the constant.
const char* pattern_of(const Instruction& instruction) {
  const bool leaks = instruction.constant != 0;
  switch (instruction.opcode) {
    case Opcode::Add: return "v{0} + v{1}";
    case Opcode::Subtract: return "v{0} - v{1}";
    case Opcode::Multiply: return "v{0} * v{1}";
    case Opcode::Divide: return "v{0} / v{1}";
    case Opcode::Power: return "pow(v{0}, v{1})";
    case Opcode::Less: return "v{0} < v{1} ? (T)(1.0f) : (T)(0.0f)";
    case Opcode::Equal: return "v{0} == v{1} ? (T)(1.0f) : (T)(0.0f)";
    case Opcode::Select: return "v{0} != 0.0f ? v{1} : v{2}";
    case Opcode::Abs: return "fabs(v{0})";
    case Opcode::Sqrt: return "sqrt(v{0})";
    case Opcode::Exp: return "exp(v{0})";
    case Opcode::Log: return "log(v{0})";
    case Opcode::Tanh: return "tanh(v{0})";
    case Opcode::Erf: return "erf(v{0})";
    case Opcode::Sin: return "sin(v{0})";
    case Opcode::Cos: return "cos(v{0})";
    case Opcode::Floor: return "floor(v{0})";
    case Opcode::Sigmoid: return "1.0f / (1.0f + exp(-v{0}))";
    case Opcode::Softplus: return "fmax(v{0}, (T)(0.0f)) + log1p(exp(-fabs(v{0})))";
    case Opcode::Clamp: return "v{0} < v{1} ? v{1} : (v{0} > v{2} ? v{2} : v{0})";
    case Opcode::Rectify: return leaks ? "v{0} < 0.0f ? v{0} * {3} : v{0}" : "v{0} < 0.0f ? (T)(0.0f) : v{0}";
    case Opcode::RectifyGrad: return leaks ? "v{1} > 0.0f ? v{0} : v{0} * {3}" : "v{1} > 0.0f ? v{0} : (T)(0.0f)";
    default: return "(T)({3})";
  }
}

Call call_of(std::string kernel, std::vector<std::string_view> files, const Formulas& formulas) {
  Call call{std::move(kernel), std::move(files)};
  std::string tensors;
  std::string binds;
  std::string scalars;
  std::string results;
  const auto declare = [&](std::string_view macro, const std::string& name, Place place) {
    tensors += fmt::format("{}{}(float, {})", tensors.empty() ? "" : ", ", macro, name);
    binds += fmt::format(" BIND({});", name);
    call.parameters.emplace_back(place);
  };
  for (size_t i = 0; i < formulas.inputs.size(); ++i) {
    declare("IN", fmt::format("in{}", i), formulas.inputs[i].place);
    if (formulas.inputs[i].broadcast == Broadcast::Scalar)
      scalars += fmt::format(" const float scalar{0} = *in{0};", i);
  }
  for (size_t i = 0; i < formulas.outputs.size(); ++i) {
    declare("OUT", fmt::format("out{}", i), formulas.outputs[i]);
    results += fmt::format(" use({}, v{})", i, formulas.program.results[i]);
  }

  size_t constants = 0;
  const auto spell = [&](float value) {
    if (value == 0 || constants == kMaxConstantArguments) {
      return fmt::format("AS_FLOAT({:#x}u)", std::bit_cast<uint32_t>(value));
    }
    tensors += fmt::format(", float k{}", constants);
    call.parameters.emplace_back(value);
    return fmt::format("k{}", constants++);
  };
  std::string code;
  for (size_t i = 0; i < formulas.program.code.size(); ++i) {
    const Instruction& instruction = formulas.program.code[i];
    const auto [a, b, c] = instruction.operands;
    const bool is_input = instruction.opcode == Opcode::Input;
    const char* pattern = is_input ? load_pattern(formulas.inputs[a].broadcast) : pattern_of(instruction);
    const std::string constant = spell(static_cast<float>(instruction.constant));
    code += fmt::format(" \\\n  const T v{} = {};", i, fmt::format(fmt::runtime(pattern), a, b, c, constant));
  }
  call.generated = fmt::format(
      "#define TENSORS {}\n#define BIND_TENSORS{}\n#define READ_SCALARS{}\n#define RESULTS(use){}\n"
      "#define FORMULAS(T, load){}\n",
      tensors, binds, scalars, results, code);
  if (formulas.has(Broadcast::SampleChannel)) call.sizes.push_back({"POSITIONS", formulas.positions});
  return call;
}

/// Sums down the columns, and then across them if `to_one`. The sums of the parts go through the same kernel again.
void add_sums(Recipe& recipe, Formulas formulas, int64_t rows, int64_t columns, bool to_one, bool is_first = true) {
  const Reduction reduction(recipe, rows, columns);
  const int64_t left = reduction.parts() * (to_one ? columns : 1);
  const std::vector<Place> targets = formulas.outputs;
  if (left > 1) {
    for (Place& output : formulas.outputs) output = recipe.workspace(reduction.parts() * columns);
  }
  Call call = call_of("sum", {"reduction", "sum"}, formulas);
  reduction.describe(call);
  if (!is_first && recipe.for_cpu()) {
    // Little is left, so all sizes share a program.
    call.counts.insert(call.counts.end(), call.sizes.begin(), call.sizes.end());
    call.sizes.clear();
  }
  recipe.add(call);
  if (left > 1) add_sums(recipe, copies(formulas.outputs, targets), left, to_one ? 1 : columns, to_one, false);
}

}  // namespace

void add(Recipe& recipe, const op::Map& map) {
  const Formulas formulas = formulas_of(recipe, map.program, map.shape);
  Call call = call_of("map", {"map"}, formulas);
  const int64_t count = map.shape.elements();
  int64_t columns = recipe.for_cpu() ? kFlatColumns : 1;
  if (formulas.has(Broadcast::Channel) || formulas.has(Broadcast::SampleChannel) || formulas.has(Broadcast::Position))
    columns = map.shape.channels();
  call.counts.push_back({"COUNT", count});
  call.lanes = recipe.lanes_for(kFlatColumns);
  recipe.add_over(std::move(call), ceil_div(count, columns), columns);
}

void add(Recipe& recipe, const op::Sum& sum) {
  const Shape& shape = sum.shape;
  add_sums(recipe, formulas_of(recipe, sum.program, shape), shape.batch() * shape.positions(), shape.channels(),
           !sum.per_channel);
}

void add_sum_of_parts(Recipe& recipe, Place source, int64_t parts, int64_t length, Place target) {
  add_sums(recipe, copies({source}, {target}), parts, length, false, false);
}

}  // namespace tarn::gpu
