// The operations that only move values.

#include <algorithm>

#include "devices/cpu/kernels/kernels.hpp"

namespace tarn::cpu {
namespace {

/// The inner loop runs along the longer side.
void transpose(const float* from, int64_t rows, int64_t columns, float* to) {
  if (rows == 1 || columns == 1) {
    std::copy_n(from, rows * columns, to);
  } else if (rows > columns) {
    for (int64_t j = 0; j < columns; ++j) {
      for (int64_t i = 0; i < rows; ++i) to[j * rows + i] = from[i * columns + j];
    }
  } else {
    for (int64_t i = 0; i < rows; ++i) {
      for (int64_t j = 0; j < columns; ++j) to[j * rows + i] = from[i * columns + j];
    }
  }
}

void copy_columns(const float* from, int64_t from_stride, float* to, int64_t to_stride, int64_t rows, int64_t columns) {
  for (int64_t i = 0; i < rows; ++i) std::copy_n(from + i * from_stride, columns, to + i * to_stride);
}

}  // namespace

bool add_rearranging(const Node& node, TaskList& list) {
  Task task = list.per_sample(node, "tarn");
  const int64_t cells = list.graph.output(node, 0).shape.cells();
  const int64_t width = list.graph.output(node, 0).shape.channels();
  std::vector<int64_t> widths;
  for (const ValueId input : node.inputs) widths.push_back(list.graph.values[input].shape.channels());

  if (const auto* matrix = node.as<op::Transpose>()) {
    task.run = [rows = matrix->rows, columns = matrix->columns](const Call& call) {
      for (int64_t at = 0; at < call.count * rows * columns; at += rows * columns) {
        transpose(call.at(0) + at, rows, columns, call.at(1) + at);
      }
    };
  } else if (const auto* slice = node.as<op::Slice>()) {
    task.run = [=, first = slice->first](const Call& call) {
      copy_columns(call.at(0) + first, widths.front(), call.at(1), width, call.count * cells, width);
    };
  } else if (node.as<op::Concat>() != nullptr) {
    task.run = [=](const Call& call) {
      float* to = call.at(widths.size());
      for (size_t part = 0; part < widths.size(); to += widths[part++]) {
        copy_columns(call.at(part), widths[part], to, width, call.count * cells, widths[part]);
      }
    };
  } else {
    return false;
  }
  list.add(std::move(task));
  return true;
}

}  // namespace tarn::cpu
