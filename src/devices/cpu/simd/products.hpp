#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "devices/cpu/simd/matrices.hpp"

namespace tarn::cpu::simd {

using Offsets = std::span<const int32_t>;

/// What a product's factors hold. Its result is float32 either way, and rounding.hpp makes factors of int16.
enum class Element : uint8_t { Float32, Int16 };

/// A multiple of the rows of every register tile.
constexpr int64_t kTileRows = 24;

/// What happens to a result before it is stored.
struct Epilogue {
  /// One value per channel, or null.
  const float* bias = nullptr;
  /// If there is a ReLU, its upper limit, which may be infinite.
  std::optional<float> ceiling{};
};

/// The right factor of a product, in panels of adjacent columns. Rows must be readable in whole vectors.
struct Panels {
  const float* values;
  /// From `panel_width`.
  int64_t width;
  int64_t row_stride;
  int64_t panel_stride;
  /// Whether to fetch each panel while the one before it is used. Its rows must be adjacent.
  bool is_streamed = false;
};

/// The columns in each panel but the last: as many as suit the register tile.
int64_t panel_width(Isa isa, int64_t columns);

/// Several products of one shape, whose matrices are evenly spaced.
struct Repeats {
  int64_t count = 1;
  int64_t a_stride = 0;
  int64_t b_stride = 0;
  int64_t c_stride = 0;
};

/// `c[c_rows[i] + j] = sum over k of a[a_rows[i] + a_columns[k]] * b[k][j]`. The offset tables let `a` be the patches
/// of an image, or a transposed matrix, without a copy.
struct Product {
  const float* a;
  Offsets a_rows;
  Offsets a_columns{};
  Panels b{};
  float* c;
  Offsets c_rows;
  int64_t columns;
  Epilogue epilogue{};
  /// Add to `c` instead of overwriting it, before the ReLU.
  bool accumulate = false;
  Repeats repeats{};
  /// With Int16, the depth counts words, of which the last holds the scales.
  Element element = Element::Float32;
};

void multiply(Isa isa, const Product& product);

/// Copies rows of `columns` values into dense panels of `width`, which are the target's stride apart. The last panel's
/// rows are filled with zeros up to a whole vector.
void pack_panels(Isa isa, const float* source, Offsets rows, int64_t columns, int64_t width, const Target& to);

/// `c[i][j] = bias[j] + a[i] . b[j]`, for dense rows of `depth` values.
struct RowProducts {
  const float* a;
  int64_t a_rows;
  const float* b;
  int64_t b_rows;
  int64_t depth;
  const float* bias;
  float* c;
  int64_t c_stride;
};

void multiply_rows(Isa isa, const RowProducts& product);

/// Runs `rounds` rounds of multiply-adds on registers alone, and returns how many floating-point operations it did.
double spin_multiply_adds(Isa isa, int64_t rounds);

}  // namespace tarn::cpu::simd
