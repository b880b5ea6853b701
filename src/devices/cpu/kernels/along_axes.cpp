// Reduce and Resample. Both see a tensor as [outer][length][inner], and run vector loops along `inner`.

#include <algorithm>
#include <cmath>

#include "devices/cpu/kernels/kernels.hpp"
#include "devices/cpu/kernels/offsets.hpp"
#include "devices/cpu/simd/elementwise.hpp"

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

/// Narrow rows are taken several at a time, so that they fill the vectors.
class RowSums {
 public:
  RowSums(const Span& span, simd::Isa isa)
      : span_(span),
        width_(span.inner *
               std::clamp<int64_t>(std::min(256 / span.inner, std::max(span.length / 16, isa.lanes / span.inner)), 1,
                                   span.length)),
        add_(simd::block_routine(isa, Opcode::Add)) {}

  int64_t scratch_floats() const { return whole_lines(width_) + 2 * span_.inner; }

  void run(const float* from, float* to, float* scratch) const {
    auto* const totals = reinterpret_cast<double*>(scratch + whole_lines(width_));
    std::fill_n(totals, span_.inner, 0.0);
    for (const float* end = from + span_.length * span_.inner; from < end;) {
      std::fill_n(scratch, width_, 0.0F);
      for (int64_t term = 0; term < kFloatTerms && from < end; ++term) {
        const int64_t count = std::min(width_, end - from);
        add_(from, scratch, scratch, 0, scratch, count);
        from += count;
      }
      for (const float* sum = scratch; sum < scratch + width_;) {
        for (int64_t i = 0; i < span_.inner; ++i) totals[i] += *sum++;
      }
    }
    std::transform(totals, totals + span_.inner, to, [](double total) { return static_cast<float>(total); });
  }

 private:
  Span span_;
  int64_t width_;
  simd::BlockRoutine add_;
};

}  // namespace

void add(const op::Reduce& reduce, const Node& node, TaskList& list) {
  const Span span = reduce.span;
  const RowSums sums(span, list.isa);
  Task task = task_along(node, list, span);
  task.scratch_floats = sums.scratch_floats();
  task.run = [=, is_max = reduce.is_max, per_unit = span.outer / task.units](const Call& call) {
    for (int64_t i = 0; i < call.count * per_unit; ++i) {
      const float* from = call.at(0) + i * span.length * span.inner;
      float* to = call.at(1) + i * span.inner;
      is_max ? take_maxima(from, span, to) : sums.run(from, to, call.scratch);
    }
  };
  list.add(std::move(task));
}

void add(const op::Resample& resample, const Node& node, TaskList& list) {
  const Span span = span_of(list.graph.input(node, 0).shape, resample.axis);
  Task task = task_along(node, list, span);
  for (size_t table = 1; table <= 3; ++table) task.uses[table].access = Access::Whole;
  task.run = [=, cells = list.graph.output(node, 0).shape[resample.axis], per_unit = span.outer / task.units,
              fill = static_cast<float>(resample.fill), scale = simd::block_routine(list.isa, simd::Compound::Scale),
              scale_add = simd::block_routine(list.isa, simd::Compound::ScaleAdd)](const Call& call) {
    const float* const weights = call.at(3);
    float* to = call.at(4);
    for (int64_t row = 0; row < call.count * per_unit * cells; ++row, to += span.inner) {
      const int32_t first = call.at<int32_t>(1)[row % cells];
      const int32_t end = call.at<int32_t>(1)[row % cells + 1];
      const float* const line = call.at(0) + row / cells * span.length * span.inner;
      const auto source = [&](int32_t term) { return line + call.at<int32_t>(2)[term] * span.inner; };
      if (first == end) {
        std::fill_n(to, span.inner, fill);
      } else if (end - first <= kFloatTerms) {
        for (int32_t term = first; term < end; ++term) {
          (term == first ? scale : scale_add)(source(term), to, to, weights[term], to, span.inner);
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
