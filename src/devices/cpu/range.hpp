#pragma once

#include <algorithm>
#include <cstdint>

namespace tarn::cpu {

struct Range {
  int64_t first = 0;
  int64_t end = 0;

  int64_t size() const { return end - first; }
  bool empty() const { return end <= first; }
  /// What it shares with `bounds`. If that is nothing, an empty range within them.
  Range within(Range bounds) const {
    const int64_t start = std::clamp(first, bounds.first, bounds.end);
    return {start, std::clamp(end, start, bounds.end)};
  }
  /// The smallest range that holds both.
  Range hull(Range other) const {
    if (empty() || other.empty()) return empty() ? other : *this;
    return {std::min(first, other.first), std::max(end, other.end)};
  }
};

/// One of `count` equal parts.
struct Part {
  int64_t index = 0;
  int64_t count = 1;

  Range of(Range all) const {
    return {all.first + all.size() * index / count, all.first + all.size() * (index + 1) / count};
  }
  /// The same for `size` items, cut only at multiples of `step`.
  Range of(int64_t size, int64_t step) const {
    const Range steps = of({0, (size + step - 1) / step});
    return {steps.first * step, std::min(steps.end * step, size)};
  }
};

/// Calls `visit(piece)` for the fewest pieces of at most `most` items, and of nearly equal size.
void for_each_piece(Range all, int64_t most, const auto& visit) {
  for (Part part{0, (all.size() + most - 1) / most}; part.index < part.count; ++part.index) visit(part.of(all));
}

/// The same, cut only at multiples of `step`, which divides `most`.
void for_each_piece(int64_t size, int64_t most, int64_t step, const auto& visit) {
  for (Part part{0, (size + most - 1) / most}; part.index < part.count; ++part.index) visit(part.of(size, step));
}

/// For items that are counted through runs of one length, such as samples, calls `visit(run, its items among them)`.
void for_each_run(Range items, int64_t length, const auto& visit) {
  for (int64_t run = items.first / length; !items.empty() && run * length < items.end; ++run)
    visit(run, Range{items.first - run * length, items.end - run * length}.within({0, length}));
}

}  // namespace tarn::cpu
