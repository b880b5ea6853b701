#pragma once

#include <functional>
#include <limits>
#include <span>
#include <vector>

#include "devices/cpu/simd/isa.hpp"
#include "graph/graph.hpp"

/// A node becomes one or more tasks. A task's work is a row of equal units, usually samples. Each thread owns the
/// same share of the units in every task with that many, so it can carry a few units through many tasks while they
/// are in its cache, with no barrier.
namespace tarn::cpu {

/// The graph's values keep their numbers; packed weights and partial sums come after them.
using BufferId = size_t;

struct Buffer {
  size_t bytes = 0;
  std::optional<size_t> binding{};
  /// Whether it changes only when a steady value does.
  bool steady = false;
};

enum class Access : uint8_t {
  /// Unit `i` touches only part `i` of as many equal parts as there are units.
  Slice,
  Whole,
  /// Each thread adds into its own copy, which starts at zero.
  Partial,
};

struct Use {
  BufferId buffer;
  Access access;
  bool writes;
};

inline Use read_slice(BufferId buffer) { return {buffer, Access::Slice, false}; }
inline Use write_slice(BufferId buffer) { return {buffer, Access::Slice, true}; }
inline Use read_whole(BufferId buffer) { return {buffer, Access::Whole, false}; }
inline Use write_whole(BufferId buffer) { return {buffer, Access::Whole, true}; }

/// One copy of a sum for each thread that works on it.
struct Partials {
  BufferId buffer;
  int64_t copies;
  size_t copy_bytes;

  Use add_to() const { return {buffer, Access::Partial, true}; }
  /// Copy `index`, given the whole buffer.
  template <class T>
  const T* copy(const T* all, int64_t index) const {
    return all + static_cast<size_t>(index) * (copy_bytes / sizeof(T));
  }
};

/// One of `count` equal parts of a unit's work.
struct Part {
  int64_t index = 0;
  int64_t count = 1;

  /// Its share of `items` items starts at `first` and has `size` of them.
  int64_t first(int64_t items) const { return items * index / count; }
  int64_t size(int64_t items) const { return items * (index + 1) / count - first(items); }
  template <class T>
  std::span<const T> of(const std::vector<T>& items) const {
    return {items.data() + first(std::ssize(items)), static_cast<size_t>(size(std::ssize(items)))};
  }
};

/// Into how many parts to divide each unit so that no thread idles, if the work pays for the barriers that this takes.
int64_t parts_per_unit(int64_t units, double flops, int64_t threads);

/// A request to run units `first` to `first + count`.
struct Call {
  int64_t first;
  int64_t count;
  /// In the order of the task's uses. A slice points at the part of unit `first`.
  std::span<std::byte* const> operands;
  /// Aligned to a cache line, with no meaningful content.
  float* scratch;
  /// All of the work, unless the task was `divided`.
  Part part{};

  /// Null past the last operand, so an optional one goes last.
  template <class T = float>
  T* at(size_t index) const {
    return index < operands.size() ? reinterpret_cast<T*>(operands[index]) : nullptr;
  }
};

struct Task {
  /// For `wanted_units`: all of a thread's share in one call.
  static constexpr int64_t kWholeShare = std::numeric_limits<int64_t>::max();

  KernelInfo info;
  int64_t units = 1;
  std::vector<Use> uses{};
  /// Reads and writes only its operands, to the byte, and may run on several threads at once.
  std::function<void(const Call&)> run{};
  int64_t scratch_floats = 0;
  /// The fewest units for which a call is efficient; 0 if any number will do.
  int64_t wanted_units = 0;
  /// Whether running it again costs less than keeping its result in memory.
  bool cheap = false;
  /// Whether later tasks stay later even if they do not depend on it.
  bool is_fence = false;
};

/// Collects the tasks of a graph.
class TaskList {
 public:
  TaskList(const Graph& source, simd::Isa instructions, int64_t team_size);

  BufferId add_buffer(int64_t floats);
  /// For a task of `units` units.
  Partials add_partials(int64_t units, size_t copy_bytes);
  void add(Task task) { tasks.push_back(std::move(task)); }

  int64_t parts_per_unit(int64_t units, double flops) const { return cpu::parts_per_unit(units, flops, threads); }
  /// For a task that heeds `Call::part`: the same work in finer units, if it has fewer units than there are threads.
  Task divided(Task task) const;

  /// A task for all of a node's work, with a unit for each sample of its first output. The node's inputs and then its
  /// outputs are its uses, all as slices.
  Task per_sample(const Node& node, std::string provider) const;
  /// The description of a task that prepares for a node or finishes it, such as "pack_weights".
  static KernelInfo side_work(const Node& node, std::string name, std::string provider, int64_t floats);

  const Graph& graph;
  const simd::Isa isa;
  const int64_t threads;
  std::vector<Buffer> buffers;
  std::vector<Task> tasks;
};

}  // namespace tarn::cpu
