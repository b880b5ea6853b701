#pragma once

#include "devices/gpu/recipe.hpp"

/// The launches of each operation, and the pieces that they share.
namespace tarn::gpu {

/// A few groups for each processor of a large GPU.
constexpr int64_t kGpuGroups = 512;

#define TARN_DECLARE(Name) void add(Recipe& recipe, const op::Name& operation);
TARN_FOR_EACH_OPERATION(TARN_DECLARE)
#undef TARN_DECLARE

/// Transposes row-major matrices into the workspace.
Place transposed(Recipe& recipe, Place source, int64_t rows, int64_t columns, int64_t matrices = 1);

/// Adds up `parts` consecutive arrays of `length` floats.
void add_sum_of_parts(Recipe& recipe, Place source, int64_t parts, int64_t length, Place target);

/// Gives a call the sizes that kernels/window.cl reads.
void describe_window(Call& call, const Window& window);

/// How kernels/reduction.cl cuts a matrix into parts.
struct Reduction {
  /// A row may stand for `depth` rows of work.
  Reduction(const Recipe& recipe, int64_t row_count, int64_t column_count, int64_t depth = 1);

  int64_t parts() const;
  /// Gives a call its sizes, lanes and grid.
  void describe(Call& call) const;

  int64_t rows;
  int64_t columns;
  int64_t lanes;
  int64_t threads = 1;
  int64_t span = 1;
  int64_t chunk;
};

}  // namespace tarn::gpu
