// The operations that only move values.

#include <algorithm>
#include <numeric>

#include "devices/cpu/kernels/kernels.hpp"

namespace tarn::cpu {
namespace {

/// Copies what a walk meets, and returns where the copy ends. Of the last two loops, the longer runs inside.
float* copy_walk(const float* from, std::span<const Stride> walk, float* to) {
  const auto [rows, row_step] = walk.front();
  const auto [columns, column_step] = walk.back();
  if (walk.size() == 1) {
    if (column_step == 1) return std::copy_n(from, columns, to);
    if (column_step == 0) return std::fill_n(to, columns, *from);
    for (int64_t j = 0; j < columns; ++j) *to++ = from[j * column_step];
  } else if (walk.size() > 2 || columns >= rows || column_step <= 1) {
    for (int64_t i = 0; i < rows; ++i) to = copy_walk(from + i * row_step, walk.subspan(1), to);
  } else {
    for (int64_t j = 0; j < columns; ++j) {
      for (int64_t i = 0; i < rows; ++i) to[i * columns + j] = from[i * row_step + j * column_step];
    }
    to += rows * columns;
  }
  return to;
}

/// A walk whose outer loop goes through whole samples of both sides has them as its units.
void use_walk(Task& task, Walk walk, const Shape& source, const Shape& result) {
  const int64_t samples = std::gcd(source.batch(), result.batch());
  const Stride outer = walk.front();
  const bool keeps_samples =
      source.rank() > 1 && outer.size % samples == 0 && outer.size * outer.step == source.elements();
  task.units = keeps_samples ? samples : 1;
  walk.front().size /= task.units;
  task.run = [walk = shortened(walk), per_unit = source.elements() / task.units](const Call& call) {
    float* to = call.at(1);
    for (int64_t i = 0; i < call.count; ++i) to = copy_walk(call.at(0) + i * per_unit, walk, to);
  };
}

void copy_columns(const float* from, int64_t from_stride, float* to, int64_t to_stride, int64_t rows, int64_t columns) {
  for (int64_t i = 0; i < rows; ++i) std::copy_n(from + i * from_stride, columns, to + i * to_stride);
}

}  // namespace

void add(const op::Rearrange& rearrange, const Node& node, TaskList& list) {
  Task task = list.per_sample(node, "tarn");
  use_walk(task, rearrange.walk, list.graph.input(node, 0).shape, list.graph.output(node, 0).shape);
  list.add(std::move(task));
}

void add(const op::Slice& slice, const Node& node, TaskList& list) {
  Task task = list.per_sample(node, "tarn");
  task.run = [first = slice.first, from = list.graph.input(node, 0).shape.channels(),
              shape = list.graph.output(node, 0).shape](const Call& call) {
    copy_columns(call.at(0) + first, from, call.at(1), shape.channels(), call.count * shape.cells(), shape.channels());
  };
  list.add(std::move(task));
}

void add(const op::Concat& /*concat*/, const Node& node, TaskList& list) {
  Task task = list.per_sample(node, "tarn");
  std::vector<int64_t> widths;
  for (const ValueId input : node.inputs) widths.push_back(list.graph.values[input].shape.channels());
  task.run = [widths, shape = list.graph.output(node, 0).shape](const Call& call) {
    float* to = call.at(widths.size());
    for (size_t part = 0; part < widths.size(); to += widths[part++]) {
      copy_columns(call.at(part), widths[part], to, shape.channels(), call.count * shape.cells(), widths[part]);
    }
  };
  list.add(std::move(task));
}

}  // namespace tarn::cpu
