#pragma once

#include <cstddef>
#include <cstdint>

namespace tarn {

/// A size or an index, as containers want it.
constexpr size_t to_size(int64_t n) { return static_cast<size_t>(n); }

/// `a / b` rounded up, for `a >= 0` and `b > 0`.
template <class T>
constexpr T ceil_div(T a, T b) {
  return (a + b - 1) / b;
}

template <class T>
constexpr T round_up(T a, T multiple) {
  return ceil_div(a, multiple) * multiple;
}

}  // namespace tarn
