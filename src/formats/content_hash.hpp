#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace tarn {

/// A hash that keeps up with reading from memory, for whole data sets. To hash several pieces, pass each result as the
/// next `seed`. Checkpoints hold its values, so it must not change.
uint64_t content_hash(std::span<const std::byte> bytes, uint64_t seed = 0);

}  // namespace tarn
