#pragma once

#include <cstdint>
#include <vector>

#include "devices/cpu/range.hpp"
#include "devices/cpu/simd/products.hpp"
#include "tensor/numbers.hpp"

namespace tarn::cpu {

/// Positions, in elements, that are worked out when a plan is made so that inner loops only look them up.
using OffsetTable = std::vector<int32_t>;

/// 0, stride, 2 stride, ...
inline OffsetTable multiples(int64_t count, int64_t stride) {
  OffsetTable table(to_size(count));
  for (int64_t i = 0; i < count; ++i) table[to_size(i)] = static_cast<int32_t>(i * stride);
  return table;
}

/// Every sum of an entry of `outer` and one of `inner`, with `inner` running fastest.
inline OffsetTable nest(const OffsetTable& outer, const OffsetTable& inner) {
  OffsetTable table;
  table.reserve(outer.size() * inner.size());
  for (const int32_t a : outer) {
    for (const int32_t b : inner) table.push_back(a + b);
  }
  return table;
}

inline simd::Offsets part_of(simd::Offsets table, Range places) {
  return table.subspan(to_size(places.first), to_size(places.size()));
}

/// Keeps what follows in scratch memory on a cache line.
constexpr int64_t whole_lines(int64_t floats) { return round_up<int64_t>(floats, 16); }

}  // namespace tarn::cpu
