#include "graph/program.hpp"

#include <algorithm>
#include <unordered_map>

#include "tensor/fail.hpp"

namespace tarn {

struct Expr::Term {
  Opcode opcode;
  std::vector<Expr> operands{};
  double constant = 0;
  Tensor tensor{};
};

namespace {

Expr apply(Opcode opcode, std::vector<Expr> operands, double constant = 0) {
  return Expr(std::make_shared<const Expr::Term>(Expr::Term{opcode, std::move(operands), constant}));
}

class Compiler {
 public:
  size_t visit(const Expr::Term& term) {
    if (const auto known = done_.find(&term); known != done_.end()) return known->second;
    Instruction instruction{.opcode = term.opcode, .constant = term.constant};
    if (term.opcode == Opcode::Input) instruction.operands[0] = input_number(term.tensor);
    for (size_t i = 0; i < term.operands.size(); ++i) instruction.operands[i] = visit(term.operands[i].term());
    return done_[&term] = compiled.program.append(instruction);
  }

  CompiledFormulas compiled;

 private:
  size_t input_number(const Tensor& tensor) {
    for (size_t i = 0; i < compiled.inputs.size(); ++i) {
      if (compiled.inputs[i].is(tensor)) return i;
    }
    compiled.inputs.push_back(tensor);
    return compiled.inputs.size() - 1;
  }

  std::unordered_map<const Expr::Term*, size_t> done_;
};

}  // namespace

Expr::Expr(const Tensor& tensor)
    : term_(std::make_shared<const Term>(Term{.opcode = Opcode::Input, .tensor = tensor})) {}
Expr::Expr(double constant) : Expr(apply(Opcode::Constant, {}, constant)) {}

Expr operator+(const Expr& a, const Expr& b) { return apply(Opcode::Add, {a, b}); }
Expr operator-(const Expr& a, const Expr& b) { return apply(Opcode::Subtract, {a, b}); }
Expr operator*(const Expr& a, const Expr& b) { return apply(Opcode::Multiply, {a, b}); }
Expr operator/(const Expr& a, const Expr& b) { return apply(Opcode::Divide, {a, b}); }
Expr operator-(const Expr& a) { return a * -1.0; }
Expr operator<(const Expr& a, const Expr& b) { return apply(Opcode::Less, {a, b}); }
Expr operator>(const Expr& a, const Expr& b) { return b < a; }
Expr where(const Expr& condition, const Expr& a, const Expr& b) { return apply(Opcode::Select, {condition, a, b}); }
Expr minimum(const Expr& a, const Expr& b) { return where(b < a, b, a); }
Expr maximum(const Expr& a, const Expr& b) { return where(b > a, b, a); }
Expr abs(const Expr& x) { return apply(Opcode::Abs, {x}); }
Expr sqrt(const Expr& x) { return apply(Opcode::Sqrt, {x}); }
Expr exp(const Expr& x) { return apply(Opcode::Exp, {x}); }
Expr log(const Expr& x) { return apply(Opcode::Log, {x}); }
Expr tanh(const Expr& x) { return apply(Opcode::Tanh, {x}); }
Expr erf(const Expr& x) { return apply(Opcode::Erf, {x}); }
Expr sigmoid(const Expr& x) { return apply(Opcode::Sigmoid, {x}); }
Expr rectify(const Expr& x, double slope) { return apply(Opcode::Rectify, {x}, slope); }
Expr rectify_grad(const Expr& grad, const Expr& x, double slope) {
  return apply(Opcode::RectifyGrad, {grad, x}, slope);
}

size_t arity(Opcode opcode) {
  switch (opcode) {
    case Opcode::Input:
    case Opcode::Constant: return 0;
    case Opcode::Add:
    case Opcode::Subtract:
    case Opcode::Multiply:
    case Opcode::Divide:
    case Opcode::Less:
    case Opcode::RectifyGrad: return 2;
    case Opcode::Select: return 3;
    default: return 1;
  }
}

size_t Program::append(const Instruction& instruction) {
  const auto index = static_cast<size_t>(std::ranges::find(code, instruction) - code.begin());
  if (index == code.size()) code.push_back(instruction);
  return index;
}

Broadcast broadcast_of(const Shape& input, const Shape& shape) {
  if (input == shape) return Broadcast::None;
  if (input.rank() == 0) return Broadcast::Scalar;
  if (shape.rank() > 1 && input == Shape{shape.channels()}) return Broadcast::Channel;
  if (input.rank() == shape.rank() && input.cells() == 1 && input.batch() == shape.batch() &&
      input.channels() == shape.channels()) {
    return Broadcast::SampleChannel;
  }
  fail("the shapes {} and {} do not match", shape.str(), input.str());
}

CompiledFormulas compile_formulas(std::span<const Expr> formulas) {
  Compiler compiler;
  for (const Expr& formula : formulas) {
    const size_t result = compiler.visit(formula.term());
    compiler.compiled.program.results.push_back(result);
  }
  return std::move(compiler.compiled);
}

}  // namespace tarn
