#pragma once

#include "devices/cpu/simd/elementwise.hpp"

namespace tarn::cpu {

/// Instructions of a program that one compound step does.
struct Shortcut {
  simd::Compound step;
  /// The instructions that give its operands. Unused ones repeat the first.
  std::array<size_t, 3> operands;
  simd::Constants constants;
};

/// For each instruction, how many others and results read it.
std::vector<int> count_uses(const Program& program);

/// The longest shortcut to instruction `index` whose inner results nothing else needs.
std::optional<Shortcut> find_shortcut(const Program& program, const std::vector<int>& uses, size_t index);

}  // namespace tarn::cpu
