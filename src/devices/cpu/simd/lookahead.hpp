#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <span>

namespace tarn::cpu::simd {

/// Memory that this thread will need for its next band. Kernels that work in cache leave the memory bus idle, so they
/// fetch it as they go. It is only a hint, and changes no result.
class Lookahead {
 public:
  void clear() { first_ = count_ = 0; }
  void add(std::span<const std::byte> range) {
    if (count_ < ranges_.size()) ranges_[count_++] = range;
  }

  /// The next `bytes` to fetch, or fewer.
  std::span<const std::byte> take(size_t bytes) {
    if (first_ == count_) return {};
    std::span<const std::byte>& range = ranges_[first_];
    const auto taken = range.first(std::min(bytes, range.size()));
    range = range.subspan(taken.size());
    if (range.empty()) ++first_;
    return taken;
  }

  void fetch(size_t lines) {
    const auto wanted = take(lines * kLineBytes);
    for (size_t at = 0; at < wanted.size(); at += kLineBytes) __builtin_prefetch(wanted.data() + at, 0, 2);
  }

 private:
  static constexpr size_t kLineBytes = 64;

  std::array<std::span<const std::byte>, 8> ranges_;
  size_t first_ = 0;
  size_t count_ = 0;
};

inline constinit thread_local Lookahead lookahead;

}  // namespace tarn::cpu::simd
