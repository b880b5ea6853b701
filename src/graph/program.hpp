#pragma once

#include <array>
#include <cmath>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "tarn/expr.hpp"

namespace tarn {

/// With operands a, b, c and the instruction's constant k:
enum class Opcode : uint8_t {
  Input,        // input number a of the operation
  Constant,     // k
  Add,          // a + b
  Subtract,     // a - b
  Multiply,     // a * b
  Divide,       // a / b
  Power,        // pow(a, b) of <cmath>
  Less,         // a < b ? 1 : 0
  Equal,        // a == b ? 1 : 0
  Select,       // a != 0 ? b : c
  Abs,          // |a|
  Sqrt,         // the functions of <cmath>
  Exp,          //
  Log,          //
  Tanh,         //
  Erf,          //
  Sin,          //
  Cos,          //
  Floor,        //
  Sigmoid,      // 1 / (1 + exp(-a))
  Softplus,     // log(1 + exp(a))
  Clamp,        // a < b ? b : (a > c ? c : a)
  Rectify,      // a < 0 ? (k == 0 ? 0 : a * k) : a
  RectifyGrad,  // b > 0 ? a : (k == 0 ? 0 : a * k)
};

/// How many earlier instructions an opcode reads.
size_t arity(Opcode opcode);

/// Unlike `==`, true for two NaNs.
inline bool is_same_number(double a, double b) { return a == b || (std::isnan(a) && std::isnan(b)); }

struct Instruction {
  Opcode opcode = Opcode::Constant;
  /// Indices of earlier instructions.
  std::array<size_t, 3> operands{};
  double constant = 0;

  bool operator==(const Instruction& other) const {
    return opcode == other.opcode && operands == other.operands && is_same_number(constant, other.constant);
  }
};

/// Element-wise formulas as straight-line code.
struct Program {
  std::vector<Instruction> code;
  /// For each output of the operation, the instruction that gives it.
  std::vector<size_t> results;

  /// Adds an instruction unless an equal one is there, and returns its index.
  size_t append(const Instruction& instruction);
  bool operator==(const Program&) const = default;
};

/// Which element of an input goes with element `i`, in memory order, of a formula's shape `[N, C, positions]`.
enum class Broadcast : uint8_t {
  None,           // i
  Scalar,         // 0
  Channel,        // i % C
  SampleChannel,  // i / (positions * C) * C + i % C
  Position,       // i / C
};

/// How `input` spreads over `shape`. Throws if it does not.
Broadcast broadcast_of(const Shape& input, const Shape& shape);

/// The same, or nothing if `input` would have to be expanded first.
std::optional<Broadcast> simple_broadcast(const Shape& input, const Shape& shape);

/// The formula of one instruction.
Expr formula_of(Opcode opcode, std::vector<Expr> operands, double constant = 0);

/// The number that a formula merely names, if it does.
std::optional<double> constant_of(const Expr& formula);

struct CompiledFormulas {
  Program program;
  Tensors inputs;
};

/// With `keeps_marks`, handles to one tensor that a tape tells apart are separate inputs.
CompiledFormulas compile_formulas(std::span<const Expr> formulas, bool keeps_marks = false);

}  // namespace tarn
