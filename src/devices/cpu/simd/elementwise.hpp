#pragma once

#include <cstdint>

#include "devices/cpu/simd/isa.hpp"
#include "graph/program.hpp"
#include "graph/random.hpp"

namespace tarn::cpu::simd {

struct Constants {
  float k = 0;
  float l = 0;
};

/// One step of a formula over `count` elements. `result` may be one of the operands; unused ones must be readable.
using BlockRoutine = void (*)(const float* a, const float* b, const float* c, Constants constants, float* result,
                              int64_t count);

/// Steps that stand for several instructions, to save passes over a block.
enum class Compound : uint8_t {
  Copy,                  // a
  Scale,                 // a * k
  ScaleAdd,              // a * k + c
  MultiplyAdd,           // a * b + c
  MultiplySubtract,      // c - a * b
  SubtractMultiply,      // (a - b) * c
  RectifiedMultiplyAdd,  // ReLU of a * b + c
  ClampedMultiplyAdd,    // a * b + c, limited to the range from 0 to k
  ClampGrad,             // k < b < l ? a : 0
  ExpBelow,              // exp((a - b) * k), where that is at most 1
  Gelu,                  // of a
  GeluGrad,              // a times the slope at b
  Silu,                  //
  SiluGrad,              //
};

BlockRoutine block_routine(Isa isa, Opcode opcode);
BlockRoutine block_routine(Isa isa, Compound compound);

/// The random numbers of the elements `first`, `first + step`, and so on.
void fill_uniform(Isa isa, random::Stream stream, uint32_t first, uint32_t step, float* result, int64_t count);

}  // namespace tarn::cpu::simd
