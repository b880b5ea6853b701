#pragma once

#include <cstddef>
#include <span>
#include <vector>

namespace tarn {

/// A buffer that is in use from time `first` to time `last`, both included.
struct Lifetime {
  size_t bytes = 0;
  size_t first = 0;
  size_t last = 0;
};

struct Placement {
  std::vector<size_t> offsets;
  size_t total_bytes = 0;
};

/// Places buffers in one arena so that those in use at the same time do not overlap.
Placement place(std::span<const Lifetime> buffers, size_t alignment);

}  // namespace tarn
