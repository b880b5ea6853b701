// The operations that mostly move values: rearranging, resampling, lookups, joining, slicing, augmenting and random
// numbers.

#include <fmt/core.h>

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

/// Both directions of a lookup: `length` is the rows of the first input, and `rows` those of the output.
void add_lookup(Recipe& recipe, std::string kernel, int64_t length, int64_t rows) {
  const int64_t width = recipe.output_value(0).shape.elements() / rows;
  Call call{std::move(kernel), {"indexing"}, {recipe.input(0), recipe.input(1), recipe.output(0)}};
  call.counts = {{"LENGTH", length}};
  call.lanes = recipe.lanes_for(width);
  recipe.add_over(std::move(call), rows, width);
}

}  // namespace

Place transposed(Recipe& recipe, Place source, int64_t rows, int64_t columns, int64_t matrices) {
  if (rows == 1 || columns == 1) return source;
  const Place target = recipe.workspace(matrices * rows * columns);
  add_transpose(recipe, source, target, matrices, rows, columns);
  return target;
}

void add(Recipe& recipe, const op::Rearrange& rearrange) {
  const Walk& walk = rearrange.walk;
  const int64_t count = recipe.output_value(0).shape.elements();
  const int64_t rows = walk.back().size;
  const int64_t columns = walk.back().step;
  if (columns > 1 && walk == shortened({{count / rows / columns, rows * columns}, {columns, 1}, {rows, columns}})) {
    return add_transpose(recipe, recipe.input(0), recipe.output(0), count / rows / columns, rows, columns);
  }
  Call call{"rearrange", {"movement"}, {recipe.input(0), recipe.output(0)}, {}, {{"STEP", walk.back().step}}};
  std::string start = "0";
  std::string turn = "(uint)(row)";
  for (size_t loop = walk.size() - 1; loop-- > 0;) {
    start += fmt::format(" + {0} % SIZE_{1} * STEP_{1}", turn, loop);
    turn += fmt::format(" / SIZE_{}", loop);
    (loop == 0 ? call.counts : call.sizes).push_back({fmt::format("SIZE_{}", loop), walk[loop].size});
    call.sizes.push_back({fmt::format("STEP_{}", loop), walk[loop].step});
  }
  call.generated = fmt::format("#define START_OF(row) ({})\n", start);
  recipe.add_over(std::move(call), count / rows, rows);
}

void add(Recipe& recipe, const op::Resample& resample) {
  const auto [outer, length, inner] = span_of(recipe.input_value(resample.kX).shape, resample.axis);
  const int64_t new_length = recipe.output_value(0).shape[resample.axis];
  Call call{"resample",
            {"along_axes"},
            {recipe.input(resample.kX), recipe.input(resample.kStarts), recipe.input(resample.kSources),
             recipe.input(resample.kWeights), recipe.output(0), static_cast<float>(resample.fill)}};
  call.sizes = {{"LENGTH", length}, {"NEW_LENGTH", new_length}};
  call.lanes = recipe.lanes_for(inner);
  recipe.add_over(std::move(call), outer * new_length, inner);
}

void add(Recipe& recipe, const op::Lookup& lookup) {
  add_lookup(recipe, "lookup", recipe.input_value(lookup.kTable).shape.batch(),
             recipe.input_value(lookup.kIndices).shape.elements());
}

void add(Recipe& recipe, const op::LookupGrad& lookup) {
  add_lookup(recipe, "lookup_grad", recipe.input_value(lookup.kIndices).shape.elements(),
             recipe.output_value(0).shape.batch());
}

void add(Recipe& recipe, const op::Cast& /*cast*/) {
  const GraphValue& result = recipe.output_value(0);
  recipe.add_over(
      {result.dtype == DType::Int32 ? "to_int" : "to_float", {"indexing"}, {recipe.input(0), recipe.output(0)}},
      result.shape);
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
  Call call{"augment",
            {"movement"},
            {recipe.input(augment.kX), recipe.input(augment.kChanges), recipe.input(augment.kFill), recipe.output(0)}};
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
                   {{"POSITIONS", shape.positions()}},
                   {{"FIRST_SAMPLE", uniform.first_sample}}},
                  shape);
}

void add(Recipe& recipe, const op::Increment& /*increment*/) {
  recipe.add({"increment", {"random"}, {recipe.input(0), recipe.output(0)}});
}

}  // namespace tarn::gpu
