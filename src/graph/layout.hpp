#pragma once

#include <optional>
#include <vector>

#include "tarn/shape.hpp"

/// How the axes that users see lie in memory, where axis 1 comes last.
namespace tarn {

/// A shape's axes, slowest first.
std::vector<int> axes_in_memory(const Shape& shape);
/// The elements between neighbours along an axis.
int64_t step_along(const Shape& shape, int axis);

/// A tensor as `[outer][length][inner]` in memory, where `length` is one axis or a few adjacent ones.
struct Span {
  int64_t outer = 1;
  int64_t length = 1;
  int64_t inner = 1;
  bool operator==(const Span&) const = default;
};

Span span_of(const Shape& shape, int axis);

/// One loop of a walk through memory.
struct Stride {
  int64_t size;
  int64_t step;
  bool operator==(const Stride&) const = default;
};

/// Nested loops, outermost first.
using Walk = std::vector<Stride>;

/// The same walk in the fewest loops, but at least one.
Walk shortened(const Walk& walk);
/// Whether a shortened walk meets the elements in the order of memory.
inline bool is_straight(const Walk& walk) { return walk.size() == 1 && walk.front().step == 1; }
/// One walk that does what two in a row do, which each meet every element once. Their loops must have common cuts.
std::optional<Walk> composed(const Walk& first, const Walk& second);
/// For a walk that meets each element once, the one that puts them back.
Walk inverse_of(const Walk& walk);
/// The element that a walk meets at its turn number `index`.
int64_t element_at(const Walk& walk, int64_t index);

}  // namespace tarn
