// Builds formulas in one form, so that rewrites and kernels find what they look for however it was spelled. Every rule
// here keeps each value, NaN included.

#include <algorithm>
#include <cmath>
#include <numbers>

#include "graph/term.hpp"

namespace tarn {
namespace {

bool is_same(const Expr& first, const Expr& second) {
  const Expr::Term& a = first.term();
  const Expr::Term& b = second.term();
  if (&a == &b) return true;
  if (a.opcode != b.opcode || a.constant != b.constant) return false;
  if (a.opcode == Opcode::Input) return a.tensor.is(b.tensor) && a.tensor.mark() == b.tensor.mark();
  return std::ranges::equal(a.operands, b.operands, is_same);
}

/// Numbers are worked out and neutral ones dropped, and of two terms or factors the wider comes first.
std::optional<Expr> plainer_arithmetic(Opcode opcode, const Expr& a, const Expr& b) {
  using enum Opcode;
  const auto right = constant_of(b);
  if (const auto left = constant_of(a); left && right) {
    return opcode == Add        ? *left + *right
           : opcode == Subtract ? *left - *right
           : opcode == Multiply ? *left * *right
                                : *left / *right;
  }
  if (right == (opcode == Add || opcode == Subtract ? 0 : 1)) return a;
  const bool commutes = opcode == Add || opcode == Multiply;
  return commutes && a.term().breadth < b.term().breadth ? std::optional(formula_of(opcode, {b, a})) : std::nullopt;
}

/// The number by which `scaled` is a multiple of `x`. A plain zero counts, and a product with it does not: that keeps
/// NaN.
std::optional<double> slope_of(const Expr& scaled, const Expr& x) {
  if (constant_of(scaled) == 0) return 0;
  const auto& factors = scaled.term().operands;
  if (scaled.term().opcode != Opcode::Multiply || !is_same(factors[0], x)) return std::nullopt;
  return constant_of(factors[1]) == 0 ? std::nullopt : constant_of(factors[1]);
}

/// A choice by a sign that is a ReLU, or its gradient.
std::optional<Expr> as_rectifier(const Expr& condition, const Expr& chosen, const Expr& otherwise) {
  if (condition.term().opcode != Opcode::Less) return std::nullopt;
  const auto& sides = condition.term().operands;
  if (constant_of(sides[1]) == 0 && is_same(otherwise, sides[0])) {
    if (const auto slope = slope_of(chosen, otherwise)) return rectify(otherwise, *slope);
  }
  if (constant_of(sides[0]) != 0) return std::nullopt;
  const auto slope = slope_of(otherwise, chosen);
  if (!slope) return std::nullopt;
  return *slope != 0 && is_same(chosen, sides[1]) ? rectify(chosen, *slope) : rectify_grad(chosen, sides[1], *slope);
}

}  // namespace

Expr formula_of(Opcode opcode, std::vector<Expr> operands, double constant) {
  const bool is_arithmetic = opcode >= Opcode::Add && opcode <= Opcode::Divide;
  const auto plainer = is_arithmetic              ? plainer_arithmetic(opcode, operands[0], operands[1])
                       : opcode == Opcode::Select ? as_rectifier(operands[0], operands[1], operands[2])
                                                  : std::nullopt;
  if (plainer) return *plainer;
  Expr::Term term{opcode, std::move(operands), constant};
  for (const Expr& operand : term.operands) term.breadth = std::max(term.breadth, operand.term().breadth);
  return Expr(std::make_shared<const Expr::Term>(std::move(term)));
}

std::optional<double> constant_of(const Expr& formula) {
  return formula.term().opcode == Opcode::Constant ? std::optional(formula.term().constant) : std::nullopt;
}

Expr::Expr(const Tensor& tensor) {
  const Shape& shape = tensor.shape();
  const std::pair<int, int64_t> breadth{shape.rank(), shape.rank() - std::ranges::count(shape, 1)};
  term_ = std::make_shared<const Term>(Term{.opcode = Opcode::Input, .tensor = tensor, .breadth = breadth});
}

Expr::Expr(double constant) : Expr(formula_of(Opcode::Constant, {}, constant)) {}

Expr operator+(const Expr& a, const Expr& b) { return formula_of(Opcode::Add, {a, b}); }
Expr operator-(const Expr& a, const Expr& b) { return formula_of(Opcode::Subtract, {a, b}); }
Expr operator*(const Expr& a, const Expr& b) { return formula_of(Opcode::Multiply, {a, b}); }
Expr operator/(const Expr& a, const Expr& b) { return formula_of(Opcode::Divide, {a, b}); }
Expr operator-(const Expr& a) { return a * -1.0; }
Expr operator<(const Expr& a, const Expr& b) { return formula_of(Opcode::Less, {a, b}); }
Expr operator>(const Expr& a, const Expr& b) { return b < a; }
Expr operator<=(const Expr& a, const Expr& b) { return (a < b) + (a == b); }
Expr operator>=(const Expr& a, const Expr& b) { return b <= a; }
Expr operator==(const Expr& a, const Expr& b) { return formula_of(Opcode::Equal, {a, b}); }
Expr operator!=(const Expr& a, const Expr& b) { return 1 - (a == b); }
Expr logical_not(const Expr& a) { return a == 0; }
Expr logical_and(const Expr& a, const Expr& b) { return where(a, b != 0, 0); }
Expr logical_or(const Expr& a, const Expr& b) { return where(a, 1, b != 0); }
Expr where(const Expr& condition, const Expr& a, const Expr& b) {
  return formula_of(Opcode::Select, {condition, a, b});
}
Expr minimum(const Expr& a, const Expr& b) { return where(b < a, b, a); }
Expr maximum(const Expr& a, const Expr& b) { return where(b > a, b, a); }
Expr abs(const Expr& x) { return formula_of(Opcode::Abs, {x}); }
Expr sqrt(const Expr& x) { return formula_of(Opcode::Sqrt, {x}); }
Expr exp(const Expr& x) { return formula_of(Opcode::Exp, {x}); }
Expr log(const Expr& x) { return formula_of(Opcode::Log, {x}); }
Expr tanh(const Expr& x) { return formula_of(Opcode::Tanh, {x}); }
Expr erf(const Expr& x) { return formula_of(Opcode::Erf, {x}); }
Expr sigmoid(const Expr& x) { return formula_of(Opcode::Sigmoid, {x}); }
Expr sin(const Expr& x) { return formula_of(Opcode::Sin, {x}); }
Expr cos(const Expr& x) { return formula_of(Opcode::Cos, {x}); }
Expr floor(const Expr& x) { return formula_of(Opcode::Floor, {x}); }
Expr sign(const Expr& x) { return (x > 0) - (x < 0); }

// A root and a few products are faster than the general power, and round less.
Expr pow(const Expr& base, const Expr& exponent) {
  constexpr double kMostFactors = 16;
  const double number = constant_of(exponent).value_or(0);
  if (number == 0.5) return sqrt(base);
  if (number == 1) return base;
  if (number < 1 || number > kMostFactors || number != std::floor(number))
    return formula_of(Opcode::Power, {base, exponent});
  const Expr half = pow(base, std::floor(number / 2));
  return std::fmod(number, 2) == 0 ? half * half : half * half * base;
}

Expr rectify(const Expr& x, double slope) { return formula_of(Opcode::Rectify, {x}, slope); }
Expr rectify_grad(const Expr& grad, const Expr& x, double slope) {
  return formula_of(Opcode::RectifyGrad, {grad, x}, slope);
}

Expr ops::softplus(const Expr& x) { return formula_of(Opcode::Softplus, {x}); }
Expr ops::gelu(const Expr& x) { return x * (erf(x * (1 / std::numbers::sqrt2)) * 0.5 + 0.5); }
Expr ops::silu(const Expr& x) { return x * sigmoid(x); }
Expr ops::clamp(const Expr& x, const Expr& low, const Expr& high) { return formula_of(Opcode::Clamp, {x, low, high}); }

}  // namespace tarn
