// Differentiates a formula symbolically, so that its gradient is one fused kernel too.

#include <algorithm>
#include <map>
#include <numbers>

#include "graph/gradients.hpp"
#include "graph/shape_rules.hpp"

namespace tarn {
namespace {

using MaybeFormulas = std::vector<std::optional<Expr>>;

/// As in PyTorch, x^0 does not change with x, nor 0^e with an e of at least 0. The usual formulas give NaN there.
MaybeFormulas power_chain(const Expr& grad, const Expr& base, const Expr& exponent, const Expr& power) {
  const Expr slope = exponent * formula_of(Opcode::Power, {base, exponent - 1});
  const Expr growth = power * log(base);
  return {where(exponent, grad * slope, 0), grad * where(base, growth, where(exponent < 0, growth, 0))};
}

/// What `grad`, the gradient of `y`, gives each operand of the instruction that makes `y` from `x`. Where `y` is stored
/// anyway and will do, the formulas read it and not the operand, which is then not kept.
MaybeFormulas chain(const Instruction& instruction, const Expr& grad, const std::vector<Expr>& x, const Expr& y,
                    bool is_stored) {
  const double slope = instruction.constant;
  switch (instruction.opcode) {
    case Opcode::Add: return {grad, grad};
    case Opcode::Subtract: return {grad, -grad};
    case Opcode::Multiply: return {grad * x[1], grad * x[0]};
    case Opcode::Divide: return {grad / x[1], -(grad / x[1] * y)};
    case Opcode::Power: return power_chain(grad, x[0], x[1], y);
    case Opcode::Select: return {std::nullopt, where(x[0], grad, 0), where(x[0], 0, grad)};
    case Opcode::Abs: return {grad * sign(x[0])};
    case Opcode::Sqrt: return {grad * 0.5 / y};
    case Opcode::Exp: return {grad * y};
    case Opcode::Log: return {grad / x[0]};
    case Opcode::Tanh: return {grad * (1 - y * y)};
    case Opcode::Erf: return {grad * exp(-(x[0] * x[0])) * (2 * std::numbers::inv_sqrtpi)};
    case Opcode::Sin: return {grad * cos(x[0])};
    case Opcode::Cos: return {-(grad * sin(x[0]))};
    case Opcode::Sigmoid: return {grad * y * (1 - y)};
    case Opcode::Softplus: return {grad * sigmoid(x[0])};
    case Opcode::Clamp:
      return {where((y > x[1]) * (y < x[2]), grad, 0), where(y > x[1], 0, grad), where(y < x[2], 0, grad)};
    case Opcode::Rectify: return {rectify_grad(grad, is_stored && slope >= 0 ? y : x[0], slope)};
    case Opcode::RectifyGrad: return {rectify_grad(grad, x[1], slope)};
    default: return {};
  }
}

/// The gradient of each input. `values` are the inputs and then the stored results; one that is not read may be absent.
MaybeFormulas differentiate(const Program& program, size_t inputs, const Tensors& values, const Tensors& grads) {
  const auto add_to = [](std::optional<Expr>& total, const Expr& term) { total = total ? *total + term : term; };
  std::vector<Expr> formulas;
  std::vector<bool> is_stored;
  const auto operands_of = [&](const Instruction& instruction) {
    std::vector<Expr> operands;
    operands.reserve(arity(instruction.opcode));
    for (size_t i = 0; i < arity(instruction.opcode); ++i) operands.push_back(formulas[instruction.operands[i]]);
    return operands;
  };
  for (const Instruction& instruction : program.code) {
    const auto result =
        static_cast<size_t>(std::ranges::find(program.results, formulas.size()) - program.results.begin());
    is_stored.push_back(inputs + result < values.size());
    formulas.push_back(instruction.opcode == Opcode::Input ? Expr(values[instruction.operands[0]])
                       : is_stored.back()
                           ? Expr(values[inputs + result])
                           : formula_of(instruction.opcode, operands_of(instruction), instruction.constant));
  }

  MaybeFormulas of_code(program.code.size());
  for (size_t i = 0; i < grads.size(); ++i) {
    if (grads[i]) add_to(of_code[program.results[i]], grads[i]);
  }
  MaybeFormulas of_inputs(inputs);
  for (size_t index = of_code.size(); index-- > 0;) {
    const Instruction& instruction = program.code[index];
    if (!of_code[index]) continue;
    if (instruction.opcode == Opcode::Input) of_inputs[instruction.operands[0]] = of_code[index];
    const MaybeFormulas terms =
        chain(instruction, *of_code[index], operands_of(instruction), formulas[index], is_stored[index]);
    for (size_t i = 0; i < terms.size(); ++i) {
      if (terms[i]) add_to(of_code[instruction.operands[i]], *terms[i]);
    }
  }
  return of_inputs;
}

/// Evaluates gradients over `shape`, and sums each to the shape of its input. Those of one kind share a pass.
Tensors gather_gradients(const MaybeFormulas& formulas, const std::vector<Shape>& inputs, const Shape& shape) {
  Tensors results(inputs.size());
  std::map<Broadcast, std::vector<size_t>> kinds;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!formulas[i]) continue;
    const Broadcast kind = broadcast_of(inputs[i], shape);
    const bool needs_all_values = kind != Broadcast::Scalar && kind != Broadcast::Channel;
    const auto named = ops::named_tensor(*formulas[i]);
    if (needs_all_values && named && named->shape() == shape) {
      results[i] = *named;
    } else {
      kinds[needs_all_values ? Broadcast::None : kind].push_back(i);
    }
  }
  for (const auto& [kind, places] : kinds) {
    // The terms of a sum have the very same gradient.
    std::vector<Expr> group;
    std::map<const Expr::Term*, size_t> in_group;
    for (const size_t place : places) {
      if (in_group.try_emplace(&formulas[place]->term(), group.size()).second) group.push_back(*formulas[place]);
    }
    const Tensors values =
        kind == Broadcast::None ? ops::map_over(shape, group) : ops::sum_over(shape, group, kind == Broadcast::Channel);
    for (const size_t place : places) results[place] = values[in_group.at(&formulas[place]->term())];
  }
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!results[i] || results[i].shape() == inputs[i]) continue;
    const bool is_per_position = broadcast_of(inputs[i], shape) == Broadcast::Position;
    results[i] = ops::sum(results[i], is_per_position ? ops::Axes{1} : ops::cell_axes(results[i]));
  }
  return results;
}

}  // namespace

Expr gradient_formula(const Expr& formula, const Tensor& grad) {
  const auto [program, inputs] = compile_formulas({&formula, 1});
  return differentiate(program, inputs.size(), inputs, {grad}).front().value();
}

Pullback formula_pullback(const Program& program, const Shape& shape, bool stores_results, const ForwardCall& call) {
  const auto wanted_gradients = [program, wanted = call.wanted](const Tensors& values, const Tensors& grads) {
    MaybeFormulas formulas = differentiate(program, wanted.size(), values, grads);
    for (size_t i = 0; i < wanted.size(); ++i) {
      if (!wanted[i]) formulas[i].reset();
    }
    return formulas;
  };
  Tensors values = call.inputs;
  if (stores_results) values.insert(values.end(), call.outputs.begin(), call.outputs.end());

  // A trial shows which values the gradients read.
  std::vector<Expr> trial;
  for (const auto& formula : wanted_gradients(values, Tensors(call.outputs.size(), placeholder({})))) {
    if (formula) trial.push_back(*formula);
  }
  const Tensors read = compile_formulas(trial).inputs;
  std::vector<std::shared_ptr<const Tensor>> held;
  for (const Tensor& value : values) {
    held.push_back(call.hold(value, std::ranges::any_of(read, [&](const Tensor& each) { return each.is(value); })));
  }
  std::vector<Shape> shapes;
  for (const Tensor& input : call.inputs) shapes.push_back(input.shape());

  return [=](const Tensors& grads) {
    Tensors saved_values;
    for (const auto& value : held) saved_values.push_back(*value);
    return gather_gradients(wanted_gradients(saved_values, grads), shapes, shape);
  };
}

}  // namespace tarn
