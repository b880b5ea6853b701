#pragma once

#include "devices/gpu/recipe.hpp"

/// The launches of each operation, and the pieces that they share.
namespace tarn::gpu {

/// A few groups for each processor of a large GPU.
constexpr int64_t kGpuGroups = 512;

void add(Recipe& recipe, const op::Map& map);
void add(Recipe& recipe, const op::Sum& sum);
void add(Recipe& recipe, const op::Moments& moments);
void add(Recipe& recipe, const op::Conv& conv);
void add(Recipe& recipe, const op::ConvInputGrad& conv);
void add(Recipe& recipe, const op::ConvWeightGrad& conv);
void add(Recipe& recipe, const op::MatMul& product);
void add(Recipe& recipe, const op::BatchMatMul& product);
void add(Recipe& recipe, const op::Pool& pool);
void add(Recipe& recipe, const op::PoolGrad& pool);
void add(Recipe& recipe, const op::Unpool& unpool);
void add(Recipe& recipe, const op::UnpoolGrad& unpool);
void add(Recipe& recipe, const op::Softmax& softmax);
void add(Recipe& recipe, const op::SoftmaxGrad& softmax);
void add(Recipe& recipe, const op::CrossEntropy& loss);
void add(Recipe& recipe, const op::Rearrange& rearrange);
void add(Recipe& recipe, const op::Reduce& reduce);
void add(Recipe& recipe, const op::Resample& resample);
void add(Recipe& recipe, const op::Concat& concat);
void add(Recipe& recipe, const op::Slice& slice);
void add(Recipe& recipe, const op::Augment& augment);
void add(Recipe& recipe, const op::Uniform& uniform);
void add(Recipe& recipe, const op::Increment& increment);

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
