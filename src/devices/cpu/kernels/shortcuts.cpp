#include "devices/cpu/kernels/shortcuts.hpp"

#include <algorithm>

#include "graph/gradients.hpp"
#include "graph/recorder.hpp"
#include "tensor/numbers.hpp"

namespace tarn::cpu {
namespace {

/// The operands a, b and c, which match anything, and then the constants k and l.
constexpr size_t kBlanks = 5;
using Blanks = std::array<std::optional<size_t>, kBlanks>;

struct Pattern {
  simd::Compound step;
  /// Its inputs are numbered as the blanks are.
  Program program;
  std::vector<int> uses;
};

std::vector<Pattern> make_patterns() {
  Tensors blanks;
  while (blanks.size() < kBlanks) blanks.push_back(placeholder({}));
  const Expr a = blanks[0];
  const Expr b = blanks[1];
  const Expr c = blanks[2];
  const Expr k = blanks[3];
  const Expr l = blanks[4];
  using enum simd::Compound;
  std::vector<Pattern> patterns;
  for (const auto& [step, formula] : std::vector<std::pair<simd::Compound, Expr>>{
           {GeluGrad, gradient_formula(ops::gelu(b), blanks[0])},
           {SiluGrad, gradient_formula(ops::silu(b), blanks[0])},
           {Gelu, ops::gelu(a)},
           {Silu, ops::silu(a)},
           {ClampGrad, where((b > k) * (b < l), a, 0)},
           {ClampedMultiplyAdd, ops::clamp(a * b + c, 0, k)},
           {RectifiedMultiplyAdd, rectify(a * b + c)},
           {MultiplyAdd, c + a * b},
           {MultiplySubtract, c - a * b},
           {SubtractMultiply, (a - b) * c},
       }) {
    Program program = compile_formulas(std::vector{a, b, c, k, l, formula}).program;
    program.results = {program.results.back()};
    patterns.push_back({step, program, count_uses(program)});
  }
  return patterns;
}

struct Matcher {
  const Pattern& pattern;
  const Program& program;
  const std::vector<int>& uses;

  /// The blanks, filled further, if the pattern's instruction `wanted` is the program's instruction `index`.
  std::optional<Blanks> match(size_t wanted, size_t index, Blanks blanks) const {
    const Instruction& model = pattern.program.code[wanted];
    const Instruction& found = program.code[index];
    if (model.opcode == Opcode::Input) {
      std::optional<size_t>& blank = blanks[model.operands[0]];
      if (blank.value_or(index) != index || (model.operands[0] >= 3 && found.opcode != Opcode::Constant)) return {};
      blank = index;
      return blanks;
    }
    const bool is_inner = wanted != pattern.program.results.front() && model.opcode != Opcode::Constant;
    if (model.opcode != found.opcode || model.constant != found.constant ||
        (is_inner && uses[index] != pattern.uses[wanted]))
      return {};
    if (const auto straight = match_operands(model, found.operands, blanks)) return straight;
    if (model.opcode != Opcode::Add && model.opcode != Opcode::Multiply) return {};
    return match_operands(model, {found.operands[1], found.operands[0]}, blanks);
  }

  std::optional<Blanks> match_operands(const Instruction& model, const std::array<size_t, 3>& operands,
                                       std::optional<Blanks> blanks) const {
    for (size_t i = 0; i < arity(model.opcode) && blanks; ++i) blanks = match(model.operands[i], operands[i], *blanks);
    return blanks;
  }
};

}  // namespace

std::vector<int> count_uses(const Program& program) {
  std::vector<int> uses(program.code.size());
  for (const Instruction& instruction : program.code) {
    for (size_t i = 0; i < arity(instruction.opcode); ++i) ++uses[instruction.operands[i]];
  }
  for (const size_t result : program.results) ++uses[result];
  return uses;
}

std::optional<Shortcut> find_shortcut(const Program& program, const std::vector<int>& uses, size_t index) {
  static const std::vector<Pattern> patterns = make_patterns();
  for (const Pattern& pattern : patterns) {
    const auto blanks = Matcher{pattern, program, uses}.match(pattern.program.results.front(), index, {});
    if (!blanks) continue;
    const auto& [a, b, c, k, l] = *blanks;
    const auto constant = [&](std::optional<size_t> at) {
      return at ? static_cast<float>(program.code[*at].constant) : 0;
    };
    return Shortcut{pattern.step, {*a, b.value_or(*a), c.value_or(*a)}, {constant(k), constant(l)}};
  }
  return std::nullopt;
}

}  // namespace tarn::cpu
