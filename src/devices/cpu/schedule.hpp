#pragma once

#include "devices/cpu/task.hpp"

namespace tarn::cpu {

/// Tasks with equal units. A thread takes `tile` units of its share through all of them, then the next `tile`.
struct Loop {
  size_t first_task;
  size_t end_task;
  int64_t units;
  int64_t tile = 1;
  /// Every other loop over the same units takes its tiles from last to first, and so starts with those still in cache.
  bool reversed = false;
  /// The shared buffers whose slices it reads or writes, in the order of first use.
  std::vector<BufferId> streamed{};
};

/// The loops between two barriers.
using Phase = std::vector<Loop>;

struct Location {
  enum class Kind : uint8_t {
    Bound,
    /// In the arena.
    Shared,
    /// Written and read within one loop, so it exists only a tile at a time, in each thread's part of the arena.
    Local,
  };
  Kind kind = Kind::Shared;
  /// The binding, or the offset in bytes.
  size_t place = 0;
};

/// Tasks in running order, and where their memory lies.
struct Schedule {
  std::vector<Task> tasks;
  std::vector<Buffer> buffers;
  std::vector<Phase> phases;
  /// The first phases read only steady values, for example to pack weights for inference. A warm run skips them.
  size_t setup_phases = 0;
  /// For each buffer.
  std::vector<Location> locations;
  /// For each task, within the thread's part of the arena.
  std::vector<size_t> scratch_offsets;
  size_t shared_bytes = 0;
  size_t bytes_per_thread = 0;
};

/// Orders tasks into as few phases as their dependencies allow, and places their buffers. Without `fusion`, every
/// task is a loop of its own and nothing is computed twice.
Schedule make_schedule(TaskList list, bool fusion);

}  // namespace tarn::cpu
