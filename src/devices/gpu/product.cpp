// Chooses the tiles of a product, and how to split its steps.

#include "devices/gpu/product.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <bit>

#include "devices/gpu/operations.hpp"
#include "tensor/numbers.hpp"

namespace tarn::gpu {
namespace {

/// The parts of a split product take at most this many floats.
constexpr int64_t kMaxPartialFloats = 1 << 24;

/// From this many steps on, a part adds them up in about as many stretches as each has steps.
constexpr int64_t kLongSteps = 1 << 16;

/// The vectors of C in registers: with those of A and B they fill the sixteen of AVX2.
constexpr int64_t kCpuAccumulators = 12;
/// More rows would need more pointers than there are registers.
constexpr int64_t kCpuMostRows = 8;
constexpr int64_t kCpuTilesPerPanel = 4;
/// What a part reads of A and B should stay in the second-level cache.
constexpr int64_t kCpuPartFloats = 1 << 16;

/// DEPTH in kernels/product_gpu.cl.
constexpr int64_t kGpuDepth = 16;
constexpr int64_t kGpuFewestSteps = 4 * kGpuDepth;

int64_t count_of(const Digits& digits) {
  int64_t count = 1;
  for (const Digit& digit : digits) count *= digit.size;
  return count;
}

struct Tiling {
  int64_t rows;
  int64_t panels;
  /// What the kernel counts as its steps, and how many of them make a part.
  int64_t steps;
  int64_t chunk;
};

int64_t most_parts(const Product& product) {
  const int64_t floats = count_of(product.rows) * product.columns * product.groups;
  return product.fills_c ? std::clamp<int64_t>(kMaxPartialFloats / floats, 1, Recipe::kMaxParts) : 1;
}

/// A CPU splits by samples only.
Tiling tile_for_cpu(const Recipe& recipe, const Product& product, Call& call) {
  call.lanes = recipe.lanes_for(product.columns);
  const int64_t needed = ceil_div(product.columns, call.lanes);
  const int64_t vectors = needed == 1 ? 1 : (round_up<int64_t>(needed, 3) < round_up<int64_t>(needed, 2) ? 3 : 2);
  const int64_t rows = std::min(kCpuAccumulators / vectors, kCpuMostRows);
  const int64_t panel = vectors * call.lanes * kCpuTilesPerPanel;
  call.files.emplace_back("product_cpu");
  call.constants = {{"VECTORS", vectors}, {"PANEL", panel}, {"C_ALONG_COLUMNS", product.c_column == 1}};

  const int64_t samples = product.steps[0].size;
  const int64_t sample_floats = std::max<int64_t>(product.steps[0].a + product.steps[0].other, 1);
  const int64_t chunk = std::max({kCpuPartFloats / sample_floats, ceil_div(samples, most_parts(product)), int64_t{1}});
  return {rows, std::max<int64_t>(product.columns / panel, 1), samples, chunk};
}

void describe_bounds(Call& call, const Product& product) {
  for (size_t axis = 1; axis <= product.bounds.size(); ++axis) {
    const auto [origin, extent] = product.bounds[axis - 1];
    const Digit& row = product.rows[axis];
    const Digit& step = product.steps[axis];
    const int64_t step_reach = (step.size - 1) * step.position;
    const int64_t lowest = origin + std::min<int64_t>(step_reach, 0);
    const int64_t highest = origin + std::max<int64_t>(step_reach, 0) + (row.size - 1) * row.position;
    call.sizes.insert(call.sizes.end(), {{fmt::format("R{}_POSITION", axis), row.position},
                                         {fmt::format("S{}_POSITION", axis), step.position},
                                         {fmt::format("ORIGIN_{}", axis), origin},
                                         {fmt::format("EXTENT_{}", axis), extent},
                                         {fmt::format("CLIPPED_{}", axis), lowest < 0 || highest >= extent}});
  }
}

Tiling tile_for_gpu(const Product& product, Call& call) {
  const int64_t all_rows = count_of(product.rows);
  const int64_t steps = count_of(product.steps);
  const int64_t columns = product.columns <= 16 ? 16 : (product.columns <= 32 ? 32 : 64);
  const int64_t panels = ceil_div(product.columns, columns);
  const auto tiles_of = [&](int64_t rows) { return ceil_div(all_rows, rows) * panels * product.groups; };
  // Tall tiles load less for each multiplication, but only pay if there are enough of them.
  const bool is_tall = tiles_of(128) >= kGpuGroups / 2;
  const int64_t rows = is_tall ? 128 : (all_rows <= 32 ? 32 : 64);
  const int64_t thread_rows = is_tall && columns > 16 ? 8 : 4;
  call.files.emplace_back("product_gpu");
  call.threads = rows / thread_rows * columns / 4;
  call.constants = {{"TILE_COLUMNS", columns},
                    {"THREAD_ROWS", thread_rows},
                    {"A_ALONG_STEPS", product.steps.back().a == 1},
                    {"B_ALONG_STEPS", product.b_column != 1}};
  call.sizes.push_back({"B_COLUMN", product.b_column});
  describe_bounds(call, product);

  const bool splits = steps >= 4 * kGpuFewestSteps && tiles_of(rows) < kGpuGroups / 4;
  const int64_t parts =
      splits ? std::min({kGpuGroups / tiles_of(rows), steps / kGpuFewestSteps, most_parts(product)}) : 1;
  return {rows, panels, steps, round_up(std::max<int64_t>(ceil_div(steps, parts), 1), kGpuDepth)};
}

void describe_digits(Call& call, char letter, const Digits& digits) {
  for (size_t i = 0; i < digits.size(); ++i) {
    if (i > 0) call.sizes.push_back({fmt::format("{}{}_SIZE", letter, i), digits[i].size});
    call.sizes.push_back({fmt::format("{}{}_A", letter, i), digits[i].a});
    call.sizes.push_back({fmt::format("{}{}_OTHER", letter, i), digits[i].other});
  }
}

/// Completes a product of row-major matrices.
void add_matrices(Recipe& recipe, Product product, int64_t rows, int64_t depth, const op::MatMul& matmul) {
  const int64_t columns = product.columns;
  product.rows.front() = {rows, matmul.transpose_a ? 1 : depth, columns};
  product.steps.back() = {depth, matmul.transpose_a ? rows : 1, columns};
  if (matmul.transpose_b && recipe.for_cpu()) {
    product.b = transposed(recipe, product.b, columns, depth, product.groups);
  } else if (matmul.transpose_b) {
    product.steps.back().other = 1;
    product.b_column = depth;
  }
  add_product(recipe, product);
}

}  // namespace

void add_product(Recipe& recipe, const Product& product) {
  Call call{"product", {"product"}};
  const Tiling tiling = recipe.for_cpu() ? tile_for_cpu(recipe, product, call) : tile_for_gpu(product, call);
  const int64_t rows = count_of(product.rows);
  const int64_t row_tiles = ceil_div(rows, tiling.rows);
  const int64_t parts = std::max<int64_t>(ceil_div(tiling.steps, tiling.chunk), 1);
  const int64_t length = rows * product.columns * product.groups;
  const Place target = parts > 1 ? recipe.workspace(parts * length) : product.c;

  call.parameters = {product.a, product.b, product.bias.value_or(product.b), target};
  const int64_t steps = count_of(product.steps);
  const auto stretch = std::max<int64_t>(int64_t{1} << (std::bit_width(to_size(steps / parts)) / 2), kGpuDepth);
  call.constants.insert(call.constants.end(),
                        {{"TILE_ROWS", tiling.rows}, {"CARRY_STEPS", steps > kLongSteps ? stretch : 0}});
  call.counts = {{"ROWS", rows},          {"ROW_TILES", row_tiles}, {"STEPS", tiling.steps},
                 {"CHUNK", tiling.chunk}, {"C_PART", length},       {"A_START", product.a_start}};
  call.sizes.insert(call.sizes.end(), {{"COLUMNS", product.columns},
                                       {"PANELS", tiling.panels},
                                       {"C_COLUMN", product.c_column},
                                       {"A_GROUP", product.a_group},
                                       {"B_GROUP", product.b_group},
                                       {"C_GROUP", product.c_group},
                                       {"HAS_BIAS", product.bias.has_value()}});
  describe_digits(call, 'R', product.rows);
  describe_digits(call, 'S', product.steps);
  call.groups = {row_tiles * tiling.panels * product.groups, parts};
  recipe.add(call);
  if (parts > 1) add_sum_of_parts(recipe, target, parts, length, product.c);
}

void add(Recipe& recipe, const op::MatMul& matmul) {
  const Shape& result = recipe.output_value(0).shape;
  Product product{
      .a = recipe.input(matmul.kA), .b = recipe.input(matmul.kB), .c = recipe.output(0), .columns = result[1]};
  if (recipe.inputs() > matmul.kBias) product.bias = recipe.input(matmul.kBias);
  add_matrices(recipe, product, result[0], recipe.input_value(matmul.kA).shape.elements() / result[0], matmul);
}

// The matrices are stored transposed, so the factors trade places. Each sample is a group.
void add(Recipe& recipe, const op::BatchMatMul& matmul) {
  const Shape& result = recipe.output_value(0).shape;
  const int64_t depth = recipe.input_value(matmul.kA).shape.sample().elements() / result[1];
  Product product{
      .a = recipe.input(matmul.kB), .b = recipe.input(matmul.kA), .c = recipe.output(0), .columns = result[1]};
  product.groups = result[0];
  product.a_group = result[2] * depth;
  product.b_group = depth * result[1];
  product.c_group = result[2] * result[1];
  add_matrices(recipe, product, result[2], depth, {matmul.transpose_b, matmul.transpose_a});
}

}  // namespace tarn::gpu
