#pragma once

#include "devices/cpu/ordering.hpp"

namespace tarn::cpu {

/// Tasks of one phase and one division. A thread takes a tile of its share through all of them, then the next.
struct Loop {
  std::span<const OrderedTask> tasks;
  /// The most units in a tile.
  int64_t tile = 1;
  /// Every other loop over the same units takes its tiles from last to first, and so starts with those still in cache.
  bool reversed = false;
  /// The thread that takes the first share. Loops with few shares leave each other room.
  int64_t first_thread = 0;

  const Slot& slot() const { return tasks.front().slot; }
};

/// Without `fusion`, every task is a loop of its own.
std::vector<Loop> form_loops(const Ordering& ordering, int64_t threads, bool fusion);

/// One call of a task.
struct Visit {
  const OrderedTask* task;
  Range units;
  Range rows;

  /// What it touches of a buffer of that size, for a use that keeps to its units.
  Range bytes(const Use& use, size_t buffer_bytes) const;
};

/// The visits that take some rows or small units through a stage.
using Band = std::vector<Visit>;
/// The bands that take some units, or a thread's part of one, through a loop.
using Tile = std::vector<Band>;

std::vector<Tile> tiles_of(const Loop& loop, int64_t worker, const std::vector<Buffer>& buffers);

}  // namespace tarn::cpu
