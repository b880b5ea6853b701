#pragma once

#include <span>

#include "devices/cpu/simd/matrices.hpp"
#include "devices/cpu/simd/products.hpp"

/// Makes the factors of an int16 product. Along the depth, each word of 32 bits holds two neighbours, an odd one out is
/// paired with zero, and a last word holds the float that scales them back.
///
/// Each row of the left factor is scaled to a Euclidean norm below 2^15, and each column of the right one to below
/// 2^16. By Cauchy and Schwarz no sum then reaches 2^31, at any depth. A NaN or an infinity goes into the scale.
namespace tarn::cpu::simd {

enum class Side : uint8_t { Left, Right };

/// The words that a row or a column of that depth takes.
constexpr int64_t words_for(Element element, int64_t depth) {
  return element == Element::Int16 ? (depth + 1) / 2 + 1 : depth;
}

/// Adjacent values.
struct Run {
  int32_t offset;
  int32_t length;
};

/// Rounds rows of a left factor, each of which is the `runs` from its offset on. May write a vector past a row's end.
void round_rows(Isa isa, const float* source, Offsets rows, std::span<const Run> runs, const Target& to);

/// Rounds a factor whose depth runs down the columns, in whole vectors. The target may be the source.
void round_columns(Isa isa, Side side, const Matrix& from, const Target& to);

}  // namespace tarn::cpu::simd
