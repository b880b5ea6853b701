#pragma once

#include "graph/program.hpp"

namespace tarn {

struct Expr::Term {
  Opcode opcode;
  std::vector<Expr> operands{};
  double constant = 0;
  Tensor tensor{};
  /// Of its widest tensor: the rank, and the axes above a size of 1.
  std::pair<int, int64_t> breadth{-1, 0};
};

}  // namespace tarn
