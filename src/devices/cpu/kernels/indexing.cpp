// Lookups and casts. A lookup's gradient is one unit, so that each row's terms add up in one order.

#include <algorithm>
#include <cmath>

#include "devices/cpu/kernels/kernels.hpp"

namespace tarn::cpu {

void add(const op::Lookup& lookup, const Node& node, TaskList& list) {
  const Shape& table = list.graph.input(node, lookup.kTable).shape;
  Task task = list.per_sample(node, "tarn");
  task.uses[lookup.kTable].access = Access::Whole;
  task.run = [rows = table.batch(), width = table.sample().elements(),
              per_unit = list.graph.input(node, lookup.kIndices).shape.elements() / task.units](const Call& call) {
    for (int64_t i = 0; i < call.count * per_unit; ++i) {
      const int64_t row = op::row_of(call.at(1)[i], rows);
      float* const to = call.at(2) + i * width;
      row < 0 ? std::fill_n(to, width, NAN) : std::copy_n(call.at(0) + row * width, width, to);
    }
  };
  list.add(std::move(task));
}

void add(const op::LookupGrad& lookup, const Node& node, TaskList& list) {
  const Shape& table = list.graph.output(node, 0).shape;
  Task task = list.per_sample(node, "tarn");
  task.units = 1;
  task.run = [rows = table.batch(), width = table.sample().elements(),
              count = list.graph.input(node, lookup.kIndices).shape.elements()](const Call& call) {
    std::fill_n(call.at(2), rows * width, 0.0F);
    for (int64_t i = 0; i < count; ++i) {
      const int64_t row = op::row_of(call.at(1)[i], rows);
      if (row < 0) continue;
      float* const to = call.at(2) + row * width;
      std::transform(to, to + width, call.at(0) + i * width, to, std::plus());
    }
  };
  list.add(std::move(task));
}

void add(const op::Cast& /*cast*/, const Node& node, TaskList& list) {
  const GraphValue& result = list.graph.output(node, 0);
  Task task = list.per_sample(node, "tarn");
  task.run = [truncates = result.dtype == DType::Int32,
              per_unit = result.shape.elements() / task.units](const Call& call) {
    const int64_t count = call.count * per_unit;
    if (truncates) {
      std::transform(call.at(0), call.at(0) + count, call.at<int32_t>(1), op::truncated<float>);
    } else {
      std::copy_n(call.at<int32_t>(0), count, call.at(1));
    }
  };
  list.add(std::move(task));
}

}  // namespace tarn::cpu
