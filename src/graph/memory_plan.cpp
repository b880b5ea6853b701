#include "graph/memory_plan.hpp"

#include <algorithm>
#include <numeric>

#include "tensor/numbers.hpp"

namespace tarn {

// Largest first, each into the lowest gap that fits.
Placement place(std::span<const Lifetime> buffers, size_t alignment) {
  std::vector<size_t> order(buffers.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](size_t i) { return buffers[i].bytes; });

  Placement placement{std::vector<size_t>(buffers.size()), 0};
  const auto offset_of = [&](size_t i) { return placement.offsets[i]; };
  std::vector<size_t> by_offset;
  for (const size_t index : order) {
    const Lifetime& buffer = buffers[index];
    if (buffer.bytes == 0) break;
    size_t offset = 0;
    for (const size_t other : by_offset) {
      if (buffers[other].last < buffer.first || buffer.last < buffers[other].first) continue;
      if (offset + buffer.bytes <= offset_of(other)) break;
      offset = std::max(offset, round_up(offset_of(other) + buffers[other].bytes, alignment));
    }
    placement.offsets[index] = offset;
    placement.total_bytes = std::max(placement.total_bytes, round_up(offset + buffer.bytes, alignment));
    by_offset.insert(std::ranges::upper_bound(by_offset, offset, {}, offset_of), index);
  }
  return placement;
}

}  // namespace tarn
