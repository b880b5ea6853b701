#pragma once

#include <functional>
#include <limits>
#include <span>
#include <vector>

#include "devices/cpu/rows.hpp"
#include "devices/cpu/simd/isa.hpp"
#include "graph/graph.hpp"

/// A node becomes one or more tasks. A task's work is a row of equal units, usually samples, which it may be able to do
/// a band of rows at a time. Each thread owns the same share in every task of that size, so it can carry a few units or
/// a band through many tasks while they are in its cache, with no barrier.
namespace tarn::cpu {

/// The graph's values keep their numbers; packed weights and partial sums come after them.
using BufferId = size_t;

struct Buffer {
  size_t bytes = 0;
  std::optional<size_t> binding{};
  /// Whether it changes only when a steady value does.
  bool steady = false;
  Half half = Half::Both;
};

/// A buffer has an equal part for each of a task's units, and that an equal part for each of its rows.
enum class Access : uint8_t {
  /// A call touches only the parts of its rows, or with a footprint, those that it names.
  Slice,
  /// A call reads anywhere in the parts of its units.
  Unit,
  Whole,
  /// Each thread adds into its own copy, which starts at zero.
  Partial,
};

struct Use {
  BufferId buffer;
  Access access;
  bool writes;
  std::optional<Footprint> footprint{};

  bool keeps_to_units() const { return access == Access::Slice || access == Access::Unit; }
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

  /// Copy `index`, given the whole buffer.
  template <class T>
  const T* copy(const T* all, int64_t index) const {
    return all + static_cast<size_t>(index) * (copy_bytes / sizeof(T));
  }
};

/// Some whole units, or some rows of one.
struct Region {
  int64_t count;
  Range rows{0, 1};
  int64_t rows_per_unit = 1;
  /// All of it, unless the task was `spread`.
  Part part{};

  /// The region's items, such as positions, counted from its first unit's start, given how many a unit has.
  Range items(int64_t per_unit) const {
    const int64_t per_row = per_unit / rows_per_unit;
    return {rows.first * per_row, (count - 1) * per_unit + rows.end * per_row};
  }
};

/// A request to do a region that starts in unit `first`.
struct Call : Region {
  int64_t first;
  /// In the order of the task's uses. A slice points at where unit `first` starts, though only its rows may exist.
  std::span<std::byte* const> operands;
  /// Aligned to a cache line, with no meaningful content.
  float* scratch;

  /// Null past the last operand, so an optional one goes last.
  template <class T = float>
  T* at(size_t index) const {
    return index < operands.size() ? reinterpret_cast<T*>(operands[index]) : nullptr;
  }
};

/// The least work that one call of a task should get.
struct GrainSize {
  /// For `units`: all of a thread's share in one call.
  static constexpr int64_t kWholeShare = std::numeric_limits<int64_t>::max();

  /// The fewest units for which a call is efficient; 0 if any number will do.
  int64_t units = 0;
  /// The same for the rows of a large unit.
  int64_t rows = 1;
  /// Bands should start at multiples of this.
  int64_t row_step = 1;
};

enum class Cost : uint8_t {
  /// Running it again costs less than keeping its one result, which is its last use, in memory.
  Cheap,
  /// Each thread may repeat it for the rows around its own, in place of a barrier.
  Light,
  Heavy,
};

struct Task {
  KernelInfo info;
  int64_t units = 1;
  std::vector<Use> uses{};
  /// Reads and writes only its operands, to the byte, and may run on several threads at once.
  std::function<void(const Call&)> run{};
  int64_t scratch_floats = 0;
  /// Just one if a unit cannot be cut.
  Rows rows{};
  GrainSize grain{};
  Cost cost = Cost::Heavy;
  /// Whether later tasks stay later even if they do not depend on it.
  bool is_fence = false;

  /// Makes its rows those of a window's result, and use number `source` the window's source.
  void slide(const Window& window, Direction direction, size_t source);
};

/// What a thread loses at a barrier, with the misses on what the others wrote before it.
constexpr double kBarrierCycles = 5e3;

/// A rough estimate, for sharing out work.
inline double cycles_of(const KernelInfo& info) { return info.flops / 32 + info.bytes / 8; }

/// Collects the tasks of a graph.
class TaskList {
 public:
  TaskList(const Graph& source, simd::Isa instructions, int64_t thread_count);

  BufferId add_buffer(int64_t floats);
  /// Gives the task a last use to add into.
  Partials add_partials(Task& task, size_t copy_bytes);
  void add(Task task) { tasks.push_back(std::move(task)); }

  Division division(const Task& task) const { return {task.units, task.rows, threads, tolerated_imbalance_}; }
  /// The rows of a pointwise task: single positions, if whole rows would leave threads idle.
  Rows rows_or_positions(const Shape& shape) const;
  /// Into how many parts the work can go and still pay for the barriers around it.
  int64_t affordable_parts(const KernelInfo& work) const;

  /// A task for all of a node's work, with a unit for each sample of its first output. The node's inputs and then its
  /// outputs are its uses, all as slices.
  Task per_sample(const Node& node, std::string provider) const;
  /// The same with the rows of that output.
  Task per_row(const Node& node, std::string provider) const;
  /// The description of a task that prepares for a node or finishes it, such as "pack_weights".
  static KernelInfo side_work(const Node& node, std::string name, std::string provider, int64_t floats);

  const Graph& graph;
  const simd::Isa isa;
  const int64_t threads;
  std::vector<Buffer> buffers;
  std::vector<Task> tasks;

 private:
  double tolerated_imbalance_;
};

/// The same work as `parts` units, for a task that heeds `Region::part`. Each call then has all samples before it, and
/// can take some of the channels.
Task spread(Task task, int64_t parts);

}  // namespace tarn::cpu
