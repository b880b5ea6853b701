#include "graph/program.hpp"

#include <algorithm>
#include <unordered_map>

#include "graph/term.hpp"
#include "tensor/fail.hpp"

namespace tarn {

namespace {

class Compiler {
 public:
  size_t visit(const Expr::Term& term) {
    if (const auto known = done_.find(&term); known != done_.end()) return known->second;
    Instruction instruction{.opcode = term.opcode, .constant = term.constant};
    if (term.opcode == Opcode::Input) instruction.operands[0] = input_number(term.tensor);
    for (size_t i = 0; i < term.operands.size(); ++i) instruction.operands[i] = visit(term.operands[i].term());
    return done_[&term] = compiled.program.append(instruction);
  }

  bool keeps_marks = false;
  CompiledFormulas compiled;

 private:
  size_t input_number(const Tensor& tensor) {
    for (size_t i = 0; i < compiled.inputs.size(); ++i) {
      if (compiled.inputs[i].is(tensor) && (!keeps_marks || compiled.inputs[i].mark() == tensor.mark())) return i;
    }
    compiled.inputs.push_back(tensor);
    return compiled.inputs.size() - 1;
  }

  std::unordered_map<const Expr::Term*, size_t> done_;
};

}  // namespace

size_t arity(Opcode opcode) {
  switch (opcode) {
    case Opcode::Input:
    case Opcode::Constant: return 0;
    case Opcode::Add:
    case Opcode::Subtract:
    case Opcode::Multiply:
    case Opcode::Divide:
    case Opcode::Power:
    case Opcode::Less:
    case Opcode::Equal:
    case Opcode::RectifyGrad: return 2;
    case Opcode::Select:
    case Opcode::Clamp: return 3;
    default: return 1;
  }
}

size_t Program::append(const Instruction& instruction) {
  const auto index = static_cast<size_t>(std::ranges::find(code, instruction) - code.begin());
  if (index == code.size()) code.push_back(instruction);
  return index;
}

std::optional<Broadcast> simple_broadcast(const Shape& input, const Shape& shape) {
  if (input == shape) return Broadcast::None;
  if (input.rank() == 0) return Broadcast::Scalar;
  if (shape.rank() > 1 && input == Shape{shape.channels()}) return Broadcast::Channel;
  if (input.rank() == shape.rank() && input.positions() == 1 && input.batch() == shape.batch() &&
      input.channels() == shape.channels()) {
    return Broadcast::SampleChannel;
  }
  if (shape.rank() > 1 && input == shape.with(1, 1)) return Broadcast::Position;
  return std::nullopt;
}

Broadcast broadcast_of(const Shape& input, const Shape& shape) {
  if (const auto kind = simple_broadcast(input, shape)) return *kind;
  fail("the shapes {} and {} do not match", shape.str(), input.str());
}

CompiledFormulas compile_formulas(std::span<const Expr> formulas, bool keeps_marks) {
  Compiler compiler;
  compiler.keeps_marks = keeps_marks;
  for (const Expr& formula : formulas) {
    const size_t result = compiler.visit(formula.term());
    compiler.compiled.program.results.push_back(result);
  }
  return std::move(compiler.compiled);
}

}  // namespace tarn
