#pragma once

#include "devices/cpu/loops.hpp"

namespace tarn::cpu {

struct Location {
  enum class Kind : uint8_t {
    Bound,
    /// In the arena.
    Shared,
    /// Written and read within one loop, so only the rows in use exist, in each thread's part of the arena.
    Local,
  };
  Kind kind = Kind::Shared;
  /// The binding, or the offset in bytes.
  size_t place = 0;
  /// The room that a local buffer has.
  int64_t bytes = 0;
};

struct MemoryLayout {
  /// For each buffer.
  std::vector<Location> locations;
  /// For each task, within the thread's part of the arena.
  std::vector<size_t> scratch_offsets;
  size_t shared_bytes = 0;
  size_t bytes_per_thread = 0;
};

MemoryLayout lay_out(const Ordering& ordering, const std::vector<Loop>& loops);

/// A visit's write to a local buffer, in bytes of the whole buffer.
struct LocalWrite {
  Range written;
  /// Where the bytes start that this write or any later read of the tile touches.
  int64_t live_from;
};

/// In the order of the tile's visits and their uses.
std::vector<LocalWrite> local_writes(const Tile& tile, const std::vector<Buffer>& buffers,
                                     const std::vector<Location>& locations);

}  // namespace tarn::cpu
