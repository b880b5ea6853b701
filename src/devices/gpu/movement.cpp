// The operations without arithmetic on tensors: transposing, joining, slicing, augmenting and random numbers.

#include "devices/gpu/operations.hpp"
#include "tensor/numbers.hpp"

namespace tarn::gpu {
namespace {

constexpr int64_t kCpuBand = 8;

void add_transpose(Recipe& recipe, Place source, Place target, int64_t matrices, int64_t rows, int64_t columns) {
  const int64_t band = recipe.for_cpu() ? kCpuBand : 1;
  recipe.add_over({"transpose", {"movement"}, {source, target}, {{"BAND", band}}, {{"HEIGHT", columns}}},
                  matrices * ceil_div(columns, band), rows);
}

void add_copy(Recipe& recipe, const Shape& shape, Place source, int64_t source_pitch, Place target,
              int64_t target_pitch) {
  Call call{"copy_columns", {"movement"}, {source, target}};
  call.sizes = {{"SOURCE_PITCH", source_pitch}, {"TARGET_PITCH", target_pitch}};
  call.lanes = recipe.lanes_for(shape.channels());
  recipe.add_over(std::move(call), shape);
}

}  // namespace

Place transposed(Recipe& recipe, Place source, int64_t rows, int64_t columns) {
  if (rows == 1 || columns == 1) return source;
  const Place target = recipe.workspace(rows * columns);
  add_transpose(recipe, source, target, 1, rows, columns);
  return target;
}

void add(Recipe& recipe, const op::Transpose& transpose) {
  add_transpose(recipe, recipe.input(0), recipe.output(0), recipe.input_value(0).shape.batch(), transpose.rows,
                transpose.columns);
}

void add(Recipe& recipe, const op::Concat& /*concat*/) {
  int64_t first = 0;
  for (size_t i = 0; i < recipe.inputs(); ++i) {
    const Shape& part = recipe.input_value(i).shape;
    add_copy(recipe, part, recipe.input(i), part.channels(), recipe.output(0) + first,
             recipe.output_value(0).shape.channels());
    first += part.channels();
  }
}

void add(Recipe& recipe, const op::Slice& slice) {
  const Shape& part = recipe.output_value(0).shape;
  add_copy(recipe, part, recipe.input(0) + slice.first, recipe.input_value(0).shape.channels(), recipe.output(0),
           part.channels());
}

void add(Recipe& recipe, const op::Augment& augment) {
  const auto [depth, height, width] = augment.sizes;
  Call call{"augment", {"movement"}, {recipe.input(0), recipe.input(1), recipe.input(2), recipe.output(0)}};
  call.sizes = {{"DEPTH", depth}, {"HEIGHT", height}, {"WIDTH", width}};
  recipe.add_over(std::move(call), recipe.output_value(0).shape);
}

void add(Recipe& recipe, const op::Uniform& uniform) {
  const Shape& shape = recipe.output_value(0).shape;
  const auto low = static_cast<int32_t>(uniform.key);
  const auto high = static_cast<int32_t>(uniform.key >> 32);
  recipe.add_over({"uniform",
                   {"random"},
                   {recipe.input(0), recipe.output(0), low, high},
                   {},
                   {{"CELLS", shape.cells()}},
                   {{"FIRST_SAMPLE", uniform.first_sample}}},
                  shape);
}

void add(Recipe& recipe, const op::Increment& /*increment*/) {
  recipe.add({"increment", {"random"}, {recipe.input(0), recipe.output(0)}});
}

}  // namespace tarn::gpu
