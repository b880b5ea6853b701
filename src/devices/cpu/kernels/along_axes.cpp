// Reduce and Resample. Both see a tensor as [outer][length][inner], and run vector loops along `inner`.

#include <algorithm>
#include <cmath>
#include <utility>

#include "devices/cpu/kernels/kernels.hpp"
#include "devices/cpu/simd/elementwise.hpp"
#include "devices/cpu/simd/matrices.hpp"

namespace tarn::cpu {
namespace {

/// A float32 sum takes no more terms than this.
constexpr int64_t kFloatTerms = 128;

/// A task with a unit for each sample, unless the span crosses samples.
Task task_along(const Node& node, const TaskList& list, const Span& span) {
  Task task = list.per_sample(node, "tarn");
  const Shape& source = list.graph.input(node, 0).shape;
  if (source.rank() < 2 || source.batch() != task.units || span.outer % task.units != 0) task.units = 1;
  return task;
}

void take_maxima(const float* from, const Span& span, float* to) {
  std::copy_n(from, span.inner, to);
  for (int64_t row = 1; row < span.length; ++row) {
    from += span.inner;
    for (int64_t i = 0; i < span.inner; ++i) to[i] = from[i] > to[i] || std::isnan(from[i]) ? from[i] : to[i];
  }
}

/// Gives a task of `task_along` the rows of its source, if they are among the span's outer ones.
void add_reduction(Task task, TaskList& list, const Span& span, bool is_max, const Rows& rows) {
  const int64_t per_unit = span.outer / task.units;
  if (per_unit % rows.count() == 0) task.rows = rows;
  task.cost = Cost::Light;
  task.run = [=, isa = list.isa](const Call& call) {
    const auto [outer, length, inner] = span;
    const Range items = call.items(per_unit);
    const float* from = call.at(0) + items.first * length * inner;
    float* to = call.at(1) + items.first * inner;
    if (inner == 1 && !is_max) return simd::sum_across(isa, {from, items.size(), length, length}, to);
    for (int64_t i = 0; i < items.size(); ++i, from += length * inner, to += inner)
      is_max ? take_maxima(from, span, to) : simd::sum_down(isa, {from, length, inner, inner}, to);
  };
  list.add(std::move(task));
}

}  // namespace

// Over all positions of a large sample, each row is reduced first, while it is in cache.
void add(const op::Reduce& reduce, const Node& node, TaskList& list) {
  constexpr int64_t kLargeSample = 1 << 14;
  const Shape& shape = list.graph.input(node, 0).shape;
  const Rows rows = rows_of(shape);
  const auto [outer, length, inner] = reduce.span;
  Task task = task_along(node, list, reduce.span);
  if (shape.rank() < 4 || outer != task.units || outer != shape.batch() || length != shape.positions() ||
      length * inner < kLargeSample) {
    const bool keeps_samples = shape.rank() > 1 && task.units == shape.batch();
    return add_reduction(std::move(task), list, reduce.span, reduce.is_max, keeps_samples ? rows : Rows());
  }
  const BufferId of_rows = list.add_buffer(outer * rows.count() * inner);
  Task rest{TaskList::side_work(node, "reduce_rows", "tarn", outer * rows.count() * inner),
            outer,
            {read_slice(of_rows), std::exchange(task.uses[1], write_slice(of_rows))}};
  add_reduction(std::move(task), list, {outer * rows.count(), length / rows.count(), inner}, reduce.is_max, rows);
  add_reduction(std::move(rest), list, {outer, rows.count(), inner}, reduce.is_max, {});
}

void add(const op::Resample& resample, const Node& node, TaskList& list) {
  const Span span = span_of(list.graph.input(node, 0).shape, resample.axis);
  Task task = task_along(node, list, span);
  for (size_t table = 1; table <= 3; ++table) task.uses[table].access = Access::Whole;
  const Shape& shape = list.graph.output(node, 0).shape;
  const int64_t size = shape[resample.axis];
  const int64_t per_unit = span.outer / task.units;
  if (task.units == shape.batch() && resample.axis > 0) {
    const Rows rows = rows_of(shape);
    task.rows = per_unit * size % rows.count() == 0 ? rows : Rows{1, per_unit * size};
    if (per_unit % task.rows.count() != 0) task.uses[0].access = Access::Unit;
    task.cost = Cost::Light;
  }
  task.run = [=, fill = static_cast<float>(resample.fill), scale = simd::block_routine(list.isa, simd::Compound::Scale),
              scale_add = simd::block_routine(list.isa, simd::Compound::ScaleAdd)](const Call& call) {
    const float* const weights = call.at(3);
    const Range rows = call.items(per_unit * size);
    for (int64_t row = rows.first; row < rows.end; ++row) {
      float* const to = call.at(4) + row * span.inner;
      const int32_t first = call.at<int32_t>(1)[row % size];
      const int32_t end = call.at<int32_t>(1)[row % size + 1];
      const float* const line = call.at(0) + row / size * span.length * span.inner;
      const auto source = [&](int32_t term) { return line + call.at<int32_t>(2)[term] * span.inner; };
      if (first == end) {
        std::fill_n(to, span.inner, fill);
      } else if (end - first <= kFloatTerms) {
        for (int32_t term = first; term < end; ++term) {
          (term == first ? scale : scale_add)(source(term), to, to, {weights[term]}, to, span.inner);
        }
      } else {
        for (int64_t i = 0; i < span.inner; ++i) {
          double sum = 0;
          for (int32_t term = first; term < end; ++term) sum += double{weights[term]} * source(term)[i];
          to[i] = static_cast<float>(sum);
        }
      }
    }
  };
  list.add(std::move(task));
}

}  // namespace tarn::cpu
