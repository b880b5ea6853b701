// The layer whose formula is text.

#include <cctype>
#include <charconv>
#include <map>

#include "config/text.hpp"
#include "graph/program.hpp"
#include "layers/built_in.hpp"
#include "tarn/layers.hpp"
#include "tensor/fail.hpp"

namespace tarn {
namespace {

/// Bounds the depth of the parser's recursion too.
constexpr size_t kLongestFormula = 1000;
constexpr size_t kMostFormulaInputs = 128;

/// `maximum` or `minimum` as in PyTorch: NaN on either side stays, and two equal tensors share the gradient.
Expr extreme(const Expr& a, const Expr& b, bool is_max) {
  if (constant_of(b)) return is_max ? maximum(a, b) : minimum(a, b);
  if (constant_of(a)) return extreme(b, a, is_max);
  return where(a > b, is_max ? a : b, where(a < b, is_max ? b : a, a * 0.5 + b * 0.5));
}

struct FormulaFunction {
  size_t arguments;
  Expr (*apply)(const Expr*);
};

const std::map<std::string, FormulaFunction>& formula_functions() {
  static const std::map<std::string, FormulaFunction> functions{
      {"abs", {1, [](const Expr* x) { return abs(*x); }}},
      {"cos", {1, [](const Expr* x) { return cos(*x); }}},
      {"erf", {1, [](const Expr* x) { return erf(*x); }}},
      {"exp", {1, [](const Expr* x) { return exp(*x); }}},
      {"floor", {1, [](const Expr* x) { return floor(*x); }}},
      {"log", {1, [](const Expr* x) { return log(*x); }}},
      {"relu", {1, [](const Expr* x) { return rectify(*x); }}},
      {"sigmoid", {1, [](const Expr* x) { return sigmoid(*x); }}},
      {"sin", {1, [](const Expr* x) { return sin(*x); }}},
      {"softplus", {1, [](const Expr* x) { return ops::softplus(*x); }}},
      {"sqrt", {1, [](const Expr* x) { return sqrt(*x); }}},
      {"tanh", {1, [](const Expr* x) { return tanh(*x); }}},
      {"max", {2, [](const Expr* x) { return extreme(x[0], x[1], true); }}},
      {"min", {2, [](const Expr* x) { return extreme(x[0], x[1], false); }}},
      {"pow", {2, [](const Expr* x) { return pow(x[0], x[1]); }}},
      {"clamp", {3, [](const Expr* x) { return ops::clamp(x[0], x[1], x[2]); }}},
      {"where", {3, [](const Expr* x) { return where(x[0], x[1], x[2]); }}},
  };
  return functions;
}

/// One function for each level of precedence, from the lowest.
class FormulaParser {
 public:
  FormulaParser(std::string_view text, const Tensors& inputs) : text_(text), inputs_(inputs), used_(inputs.size()) {}

  Expr whole() {
    Expr result = comparison();
    if (next() != '\0' || at_ < text_.size()) expected("an operator");
    for (size_t i = 0; i < inputs_.size(); ++i) {
      if (!used_[i]) fail("the formula does not use its input {}", formula_input(i));
    }
    return result;
  }

 private:
  char next() {
    while (at_ < text_.size() && std::isspace(static_cast<unsigned char>(text_[at_])) != 0) ++at_;
    return at_ < text_.size() ? text_[at_] : '\0';
  }
  bool take(char symbol) { return next() == symbol && ++at_ > 0; }
  void require(char symbol) {
    if (!take(symbol)) expected(fmt::format("\"{}\"", symbol));
  }
  [[noreturn]] void expected(std::string_view what) const {
    fail("expected {} at character {} of the formula \"{}\"", what, at_ + 1, text_);
  }

  Expr comparison() {
    const Expr left = sum();
    if (take('=')) {
      require('=');
      return left == sum();
    }
    return take('<') ? left < sum() : take('>') ? left > sum() : left;
  }

  Expr sum() {
    Expr total = product();
    while (next() == '+' || next() == '-') total = text_[at_++] == '+' ? total + product() : total - product();
    return total;
  }

  Expr product() {
    Expr total = operand();
    while (next() == '*' || next() == '/') total = text_[at_++] == '*' ? total * operand() : total / operand();
    return total;
  }

  Expr operand() {
    next();
    double number = 0;
    const auto [end, problem] = std::from_chars(text_.data() + at_, text_.data() + text_.size(), number);
    if (problem == std::errc()) {
      at_ = static_cast<size_t>(end - text_.data());
      return number;
    }
    if (take('-')) return -operand();
    if (!take('(')) return named();
    Expr inner = comparison();
    require(')');
    return inner;
  }

  Expr named() {
    std::string name;
    while (at_ < text_.size() && std::isalnum(static_cast<unsigned char>(text_[at_])) != 0) name += text_[at_++];
    if (name.empty()) expected("a number, an input or a function");
    for (size_t input = 0; input < kMostFormulaInputs; ++input) {
      if (name != formula_input(input)) continue;
      if (input >= inputs_.size()) fail("the formula uses {}, so it needs {} inputs", name, input + 1);
      used_[input] = true;
      return inputs_[input];
    }
    if (!formula_functions().contains(name)) {
      std::vector<std::string> names{"x", "y", "z"};
      for (const auto& entry : formula_functions()) names.push_back(entry.first);
      fail("the formula has no input or function \"{}\". {}", name, suggest(name, names));
    }
    const FormulaFunction& function = formula_functions().at(name);
    std::vector<Expr> arguments;
    while (arguments.size() < function.arguments) {
      require(arguments.empty() ? '(' : ',');
      arguments.push_back(comparison());
    }
    require(')');
    return function.apply(arguments.data());
  }

  std::string_view text_;
  const Tensors& inputs_;
  size_t at_ = 0;
  std::vector<bool> used_;
};

}  // namespace

std::string formula_input(size_t position) {
  return position < 3 ? std::string(1, "xyz"[position]) : fmt::format("x{}", position + 1);
}

void FormulaOptions::declare(Schema& schema) {
  schema
      .add("formula", formula,
           "With + - * / < > ==, abs, clamp, cos, erf, exp, floor, log, max, min, pow, relu, sigmoid, sin, softplus, "
           "sqrt, tanh and where")
      .required();
}

Tensors Formula::on_forward_all(const Tensors& inputs, Frame& /*frame*/) {
  if (inputs.size() > kMostFormulaInputs) fail("takes up to {} inputs, got {}", kMostFormulaInputs, inputs.size());
  if (options().formula.size() > kLongestFormula) fail("a formula is limited to {} characters", kLongestFormula);
  return {ops::map(FormulaParser(options().formula, inputs).whole())};
}

}  // namespace tarn
