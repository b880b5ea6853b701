// The operations that only move values.

#include <algorithm>
#include <numeric>

#include "devices/cpu/kernels/kernels.hpp"
#include "devices/cpu/simd/matrices.hpp"
#include "tensor/numbers.hpp"

namespace tarn::cpu {
namespace {

/// Copies what the loop `outer` and those within it meet, and returns where the copy ends.
float* copy_walk(simd::Isa isa, const float* from, Stride outer, std::span<const Stride> inner, float* to) {
  const auto [rows, row_step] = outer;
  if (inner.empty()) {
    if (row_step == 1) return std::copy_n(from, rows, to);
    for (int64_t i = 0; i < rows; ++i) *to++ = from[i * row_step];
    return to;
  }
  const auto [columns, column_step] = inner.front();
  if (inner.size() == 1 && column_step == 1) {
    simd::copy_matrix(isa, {from, rows, columns, row_step}, {to, columns});
  } else if (inner.size() == 1 && row_step == 1 && column_step > 1) {
    simd::transpose(isa, {from, columns, rows, column_step}, {to, columns});
  } else {
    for (int64_t i = 0; i < rows; ++i) to = copy_walk(isa, from + i * row_step, inner.front(), inner.subspan(1), to);
    return to;
  }
  return to + rows * columns;
}

}  // namespace

// A walk whose outer loop goes through whole samples of both sides has them as its units, and the next loop as its
// rows.
void add(const op::Rearrange& rearrange, const Node& node, TaskList& list) {
  const Shape& source = list.graph.input(node, 0).shape;
  const Shape& result = list.graph.output(node, 0).shape;
  const int64_t samples = std::gcd(source.batch(), result.batch());
  Walk walk = rearrange.walk;
  const bool keeps_samples = source.rank() > 1 && walk.front().size % samples == 0 &&
                             walk.front().size * walk.front().step == source.elements();
  Task task = list.per_sample(node, "tarn");
  task.units = keeps_samples ? samples : 1;
  walk.front().size /= task.units;
  walk = shortened(walk);
  const Stride outer = walk.front();
  const int64_t per_unit = source.elements() / task.units;
  const Rows rows = task.units == result.batch() ? rows_of(result) : Rows();
  if (rows.count() > 1) {
    task.rows = outer.size % rows.count() == 0 ? rows : Rows{1, outer.size};
    task.grain.rows = outer.step == 1 && walk.size() > 1 ? ceil_div(16 * task.rows.count(), outer.size) : 1;
    if (outer.size * outer.step != per_unit) task.uses[0].access = Access::Unit;
  }
  task.run = [=, isa = list.isa, turn_floats = result.elements() / task.units / outer.size](const Call& call) {
    for_each_run(call.items(outer.size), outer.size, [&](int64_t unit, Range turns) {
      copy_walk(isa, call.at(0) + unit * per_unit + turns.first * outer.step, {turns.size(), outer.step},
                std::span(walk).subspan(1), call.at(1) + (unit * outer.size + turns.first) * turn_floats);
    });
  };
  list.add(std::move(task));
}

void add(const op::Slice& slice, const Node& node, TaskList& list) {
  Task task = list.per_row(node, "tarn");
  task.cost = Cost::Light;
  task.run = [isa = list.isa, first = slice.first, pitch = list.graph.input(node, 0).shape.channels(),
              shape = list.graph.output(node, 0).shape](const Call& call) {
    const Range positions = call.items(shape.positions());
    simd::copy_matrix(isa, {call.at(0) + positions.first * pitch + first, positions.size(), shape.channels(), pitch},
                      {call.at(1) + positions.first * shape.channels(), shape.channels()});
  };
  list.add(std::move(task));
}

void add(const op::Concat& /*concat*/, const Node& node, TaskList& list) {
  Task task = list.per_row(node, "tarn");
  task.cost = Cost::Light;
  std::vector<int64_t> widths;
  widths.reserve(node.inputs.size());
  for (const ValueId input : node.inputs) widths.push_back(list.graph.values[input].shape.channels());
  task.run = [isa = list.isa, widths, shape = list.graph.output(node, 0).shape](const Call& call) {
    const Range positions = call.items(shape.positions());
    float* to = call.at(widths.size()) + positions.first * shape.channels();
    for (size_t part = 0; part < widths.size(); to += widths[part++]) {
      const int64_t width = widths[part];
      simd::copy_matrix(isa, {call.at(part) + positions.first * width, positions.size(), width, width},
                        {to, shape.channels()});
    }
  };
  list.add(std::move(task));
}

}  // namespace tarn::cpu
