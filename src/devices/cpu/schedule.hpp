#pragma once

#include <variant>

#include "devices/cpu/task.hpp"

namespace tarn::cpu {

/// What a thread does. Plain numbers are offsets in bytes into the arena.
namespace order {

struct Operand {
  /// The arena, if there is none.
  std::optional<size_t> binding;
  /// Negative where a local buffer holds only later rows.
  int64_t offset;
};

struct Invoke {
  size_t task;
  Range units;
  Range rows;
  std::vector<Operand> operands;
  int64_t scratch;
};

struct Clear {
  Range bytes;
};

/// Takes the rows that a local buffer still needs to its front.
struct Move {
  Range bytes;
  int64_t target;
};

/// What the next band will touch.
struct LookAhead {
  std::vector<std::pair<Operand, int64_t>> starts_and_sizes;
};

}  // namespace order

using Order = std::variant<order::Invoke, order::Clear, order::Move, order::LookAhead>;

/// Everything that a run does, worked out in advance.
struct Schedule {
  std::vector<Task> tasks;
  /// For each phase and thread.
  std::vector<std::vector<std::vector<Order>>> orders;
  /// The phases that a warm run skips.
  size_t setup_phases = 0;
  /// The phase at which a run of the second half starts.
  size_t second_half = 0;
  size_t arena_bytes = 0;
  /// Of the phases after those.
  WorkSharing sharing;
  /// What the thread pool saves against one thread.
  double saved_cycles = 0;
};

/// Without `fusion`, every task is a loop of its own and nothing is computed twice.
Schedule make_schedule(TaskList list, bool fusion);

}  // namespace tarn::cpu
