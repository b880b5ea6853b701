#pragma once

#include "devices/cpu/task.hpp"

namespace tarn::cpu {

/// What the slices of one task may fill: a part of the second-level cache that leaves room for its neighbours, for
/// weights, and for the slices that come next.
constexpr size_t kTileBytes = 128 << 10;

/// When a task runs. Tasks in one slot can go through a sample together, band by band.
struct Slot {
  /// A barrier stands between two phases.
  size_t phase;
  Division division;
  /// A thread takes a sample through one stage before the next. Odd stages hold the tasks that need bands.
  size_t stage;

  auto operator<=>(const Slot&) const = default;  // NOLINT(modernize-use-nullptr): clang-tidy 14 misreads this
};

struct OrderedTask : Task {
  Slot slot;
  /// Whether each thread makes the rows that it reads later, and not its share.
  bool on_demand = false;
};

struct Ordering {
  /// In running order.
  std::vector<OrderedTask> tasks;
  std::vector<Buffer> buffers;
  /// The first phases read only steady values, for example to pack weights for inference. A warm run skips them.
  size_t setup_phases = 0;
  /// The first phase of the graph's second half, if it has one.
  size_t second_half = SIZE_MAX;
};

/// What one unit of a task reads and writes.
size_t slice_bytes(const Task& task, const std::vector<Buffer>& buffers);

/// Puts tasks into as few phases as their dependencies allow. With `may_repeat`, some are done more than once, to save
/// memory or a barrier.
Ordering order_tasks(TaskList list, bool may_repeat);

}  // namespace tarn::cpu
