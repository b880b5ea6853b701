#include "graph/layout.hpp"

#include <algorithm>
#include <map>
#include <numeric>

#include "tensor/numbers.hpp"

namespace tarn {

std::vector<int> axes_in_memory(const Shape& shape) {
  std::vector<int> axes(to_size(shape.rank()));
  std::iota(axes.begin(), axes.end(), 0);
  if (shape.rank() > 2) std::rotate(axes.begin() + 1, axes.begin() + 2, axes.end());
  return axes;
}

int64_t step_along(const Shape& shape, int axis) {
  if (axis == 1) return 1;
  int64_t step = shape.channels();
  for (int later = std::max(axis + 1, 2); later < shape.rank(); ++later) step *= shape[later];
  return step;
}

Span span_of(const Shape& shape, int axis) {
  const int64_t inner = step_along(shape, axis);
  return {shape.elements() / shape[axis] / inner, shape[axis], inner};
}

Walk shortened(const Walk& walk) {
  Walk loops;
  for (const Stride& loop : walk) {
    if (loop.size == 1) continue;
    if (!loops.empty() && loops.back().step == loop.size * loop.step) {
      loops.back() = {loops.back().size * loop.size, loop.step};
    } else {
      loops.push_back(loop);
    }
  }
  return loops.empty() ? Walk{{1, 1}} : loops;
}

// A loop of the first walk counts one digit of its turn's number. A loop of the second steps through some of those.
std::optional<Walk> composed(const Walk& first, const Walk& second) {
  int64_t elements = 1;
  for (const Stride& loop : first) elements *= loop.size;
  Walk walk;
  for (const auto& [size, step] : second) {
    for (int64_t above = elements; const Stride& digit : first) {
      const int64_t place = above / digit.size;
      const int64_t high = std::min(above, size * step);
      const int64_t low = std::max(place, step);
      if (low < high) {
        if (above % high + size * step % high + high % low + low % place + low % step != 0) return std::nullopt;
        walk.push_back({high / low, digit.step * (low / place)});
      }
      above = place;
    }
  }
  return shortened(walk);
}

Walk inverse_of(const Walk& walk) {
  std::map<int64_t, Stride, std::greater<>> by_step;
  int64_t written = 1;
  for (auto loop = walk.rbegin(); loop != walk.rend(); written *= loop++->size)
    by_step[loop->step] = {loop->size, written};
  Walk inverse;
  for (const auto& [step, loop] : by_step) inverse.push_back(loop);
  return inverse;
}

int64_t element_at(const Walk& walk, int64_t index) {
  int64_t element = 0;
  for (auto loop = walk.rbegin(); loop != walk.rend(); index /= loop++->size)
    element += index % loop->size * loop->step;
  return element;
}

}  // namespace tarn
