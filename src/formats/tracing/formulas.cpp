// A program as the text of `formula` layers.

#include <fmt/format.h>

#include <algorithm>

#include "formats/tracing/trace.hpp"
#include "layers/built_in.hpp"

namespace tarn::tracing {
namespace {

/// Text repeats what a program shares, so a piece that is longer than this becomes a layer of its own.
constexpr size_t kLongestPiece = 200;

/// In a piece, "[n]" stands for entry n of `names`.
std::string add_piece(const std::string& piece, const std::vector<std::string>& names, Trace& trace) {
  std::string text;
  std::vector<std::string> used;
  for (size_t at = 0; at < piece.size(); ++at) {
    if (piece[at] != '[') {
      text += piece[at];
      continue;
    }
    const std::string& name = names.at(std::stoul(piece.substr(at + 1)));
    if (std::ranges::count(used, name) == 0) used.push_back(name);
    text += formula_input(static_cast<size_t>(std::ranges::find(used, name) - used.begin()));
    at = piece.find(']', at);
  }
  if (text.front() == '(') text = text.substr(1, text.size() - 2);
  return trace.add(Formula::kType, std::move(used), Setting(Setting::Table{{"formula", encode(text)}}));
}

}  // namespace

Spelling spelling_of(const Instruction& instruction) {
  const bool leaks = instruction.constant != 0;
  switch (instruction.opcode) {
    case Opcode::Input:
    case Opcode::Constant: break;
    case Opcode::Add: return {"({0} + {1})", "Add"};
    case Opcode::Subtract: return {"({0} - {1})", "Sub"};
    case Opcode::Multiply: return {"({0} * {1})", "Mul"};
    case Opcode::Divide: return {"({0} / {1})", "Div"};
    case Opcode::Power: return {"pow({0}, {1})", "Pow"};
    case Opcode::Less: return {"({0} < {1})", "Less"};
    case Opcode::Equal: return {"({0} == {1})", "Equal"};
    case Opcode::Select: return {"where({0}, {1}, {2})", "Where"};
    case Opcode::Abs: return {"abs({0})", "Abs"};
    case Opcode::Sqrt: return {"sqrt({0})", "Sqrt"};
    case Opcode::Exp: return {"exp({0})", "Exp"};
    case Opcode::Log: return {"log({0})", "Log"};
    case Opcode::Tanh: return {"tanh({0})", "Tanh"};
    case Opcode::Erf: return {"erf({0})", "Erf"};
    case Opcode::Sin: return {"sin({0})", "Sin"};
    case Opcode::Cos: return {"cos({0})", "Cos"};
    case Opcode::Floor: return {"floor({0})", "Floor"};
    case Opcode::Sigmoid: return {"sigmoid({0})", "Sigmoid"};
    case Opcode::Softplus: return {"softplus({0})", "Softplus"};
    case Opcode::Clamp: return {"clamp({0}, {1}, {2})"};
    case Opcode::Rectify: return {leaks ? "where({0} < 0, {0} * {3}, {0})" : "relu({0})"};
    case Opcode::RectifyGrad: return {leaks ? "where({1} > 0, {0}, {0} * {3})" : "where({1} > 0, {0}, 0)"};
  }
  return {"{3}"};
}

std::vector<std::string> add_formulas(const Program& program, std::vector<std::string> inputs, Trace& trace) {
  std::vector<std::string> pieces;
  for (const Instruction& instruction : program.code) {
    std::array<std::string, 3> operands;
    for (size_t i = 0; i < arity(instruction.opcode); ++i) {
      std::string& piece = pieces[instruction.operands[i]];
      if (piece.size() > kLongestPiece) {
        inputs.push_back(add_piece(piece, inputs, trace));
        piece = fmt::format("[{}]", inputs.size() - 1);
      }
      operands[i] = piece;
    }
    pieces.push_back(instruction.opcode == Opcode::Input
                         ? fmt::format("[{}]", instruction.operands[0])
                         : fmt::format(fmt::runtime(spelling_of(instruction).text), operands[0], operands[1],
                                       operands[2], instruction.constant));
  }
  std::vector<std::string> results;
  results.reserve(program.results.size());
  for (const size_t result : program.results) results.push_back(add_piece(pieces[result], inputs, trace));
  return results;
}

}  // namespace tarn::tracing
