#include "devices/cpu/ordering.hpp"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "tensor/numbers.hpp"

namespace tarn::cpu {
namespace {

/// Moves the tasks that depend only on steady buffers to the front, marks their results steady, and counts them.
size_t gather_setup(std::vector<Task>& tasks, std::vector<Buffer>& buffers) {
  const auto is_setup = [&](const Task& task) {
    return std::ranges::all_of(task.uses, [&](const Use& use) {
      return use.writes ? !buffers[use.buffer].binding : buffers[use.buffer].steady;
    });
  };
  for (const Task& task : tasks) {
    if (!is_setup(task)) continue;
    for (const Use& use : task.uses) buffers[use.buffer].steady = true;
  }
  return static_cast<size_t>(std::stable_partition(tasks.begin(), tasks.end(), is_setup) - tasks.begin());
}

/// Whether the rows that a thread reads beside its own are few against them.
bool has_thin_halo(const Use& use, const Division& division) {
  if (!use.footprint) return true;
  const int64_t middle = division.rows.count() / 2 + division.rows.height / 2 * (division.rows.planes > 1 ? 1 : 0);
  const int64_t row = std::min(middle, division.rows.count() - 1);
  return 2 * use.footprint->of({row, row + 1}).size() * division.workers <=
         use.footprint->source().count() * division.units;
}

class Orderer {
 public:
  Orderer(TaskList& list, size_t first_phase, bool may_repeat)
      : list_(list),
        first_phase_(first_phase),
        fence_(first_phase),
        may_repeat_(may_repeat),
        touches_(list.buffers.size()) {}

  std::vector<OrderedTask> order(std::span<Task> tasks) {
    for (const Task& task : tasks) {
      for (const Use& use : task.uses) {
        if (use.writes && list_.buffers[use.buffer].binding) overwritten_.insert(use.buffer);
      }
    }
    const auto is_late = [&](const Use& use) { return list_.buffers[use.buffer].half == Half::Second; };
    for (Task& task : tasks) {
      if (second_half == SIZE_MAX && std::ranges::any_of(task.uses, is_late)) begin_second_half();
      add(std::move(task));
    }
    delay_preparations();
    return with_repeats();
  }

  /// Its first phase, if there is one.
  size_t second_half = SIZE_MAX;

 private:
  struct Entry {
    OrderedTask task;
    /// The longest chain of tasks that it depends on.
    size_t depth = 0;
    /// Whether all that it reads is there when its phase begins.
    bool starts_phase = true;
    /// Whether it is heavy, or needs a heavy task of its slot.
    bool follows_heavy = false;
  };
  struct Touch {
    size_t entry;
    size_t use;
  };

  const OrderedTask& task_of(Touch touch) const { return entries_[touch.entry].task; }
  const Use& use_of(Touch touch) const { return task_of(touch).uses[touch.use]; }

  /// Calls `visit(use, touch)` for each touch of a task's buffers that must keep its order with the task.
  void for_each_conflict(const Task& task, const auto& visit) const {
    for (const Use& use : task.uses) {
      for (const Touch touch : touches_[use.buffer]) {
        if (use.writes || use_of(touch).writes) visit(use, touch);
      }
    }
  }

  bool is_repeatable(const Task& task) const {
    const auto is_safe = [&](const Use& use) {
      if (use.writes) return &use == &task.uses.back() && !list_.buffers[use.buffer].binding;
      return use.access == Access::Whole || !overwritten_.contains(use.buffer);
    };
    return may_repeat_ && task.cost != Cost::Heavy && std::ranges::all_of(task.uses, is_safe);
  }

  /// Whether each thread needs only what it touched itself.
  bool stays_on_thread(const Use& use, const Division& division, Touch earlier) const {
    if (task_of(earlier).slot.division != division) return false;
    const auto is_own = [&](const Use& each) {
      return division.cuts_units() ? each.access == Access::Slice && !each.footprint
                                   : each.keeps_to_units() || division.units == 1;
    };
    return is_own(use) && is_own(use_of(earlier));
  }

  /// Whether a thread can make the rows that it needs of another task's result itself.
  bool can_make_own_rows(const Use& use, const Division& division, Touch earlier) const {
    return division.cuts_units() && use.access == Access::Slice && has_thin_halo(use, division) &&
           is_repeatable(task_of(earlier)) && use_of(earlier).writes && entries_[earlier.entry].starts_phase &&
           task_of(earlier).units == division.units;
  }

  void begin_second_half() {
    for (const Entry& entry : entries_) first_phase_ = std::max(first_phase_, entry.task.slot.phase + 1);
    second_half = fence_ = first_phase_;
  }

  /// Gives a task the earliest slot after those it depends on. Only tasks that depend on none pass a fence.
  void add(Task task) {
    Slot slot{task.is_fence ? fence_ : first_phase_, list_.division(task), 0};
    for_each_conflict(task, [&](const Use& use, Touch earlier) {
      const bool no_barrier =
          stays_on_thread(use, slot.division, earlier) || can_make_own_rows(use, slot.division, earlier);
      slot.phase = std::max({slot.phase, fence_, task_of(earlier).slot.phase + (no_barrier ? 0 : 1)});
    });
    if (task.is_fence) fence_ = slot.phase;
    slot.stage = stage_for(task, slot);

    Entry entry{{std::move(task), slot}};
    entry.follows_heavy = entry.task.cost == Cost::Heavy;
    for_each_conflict(entry.task, [&](const Use& use, Touch earlier) {
      entry.depth = std::max(entry.depth, entries_[earlier.entry].depth + 1);
      if (task_of(earlier).slot.phase != slot.phase) return;
      entry.starts_phase = false;
      entry.follows_heavy |= task_of(earlier).slot == slot && entries_[earlier.entry].follows_heavy;
      if (!stays_on_thread(use, slot.division, earlier)) made_on_demand_.emplace(use.buffer, slot);
    });
    for (size_t use = 0; use < entry.task.uses.size(); ++use)
      touches_[entry.task.uses[use].buffer].push_back({entries_.size(), use});
    entries_.push_back(std::move(entry));
  }

  /// A band cannot go on to a task that needs the whole sample. Nor does it from one convolution to the next, since the
  /// weights and halos of a longer chain would crowd it out of the cache.
  size_t stage_for(const Task& task, const Slot& slot) const {
    const size_t needs_bands = task.rows.count() > 1 && slice_bytes(task, list_.buffers) > kTileBytes ? 1 : 0;
    size_t stage = 0;
    for_each_conflict(task, [&](const Use& use, Touch earlier) {
      const Slot& before = task_of(earlier).slot;
      if (before.phase != slot.phase || !stays_on_thread(use, slot.division, earlier)) return;
      const bool follows_bands = use.access == Access::Slice && !use.writes &&
                                 !(use.footprint && task.cost == Cost::Heavy && entries_[earlier.entry].follows_heavy);
      stage = std::max(stage, before.stage + (before.stage % 2 == 0 || follows_bands ? 0 : 1));
    });
    return stage + (stage + needs_bands) % 2;
  }

  /// Packed weights are made just before they are read, so that they are in cache then, and share their memory.
  /// A copy from another layout may come before the packing.
  void delay_preparations() {
    for (size_t index = entries_.size(); index-- > 0;) {
      Entry& entry = entries_[index];
      if (entry.depth > 1 || !entry.starts_phase || entry.task.is_fence) continue;
      size_t deadline = SIZE_MAX;
      for_each_conflict(entry.task, [&](const Use& /*use*/, Touch other) {
        if (other.entry > index) deadline = std::min(deadline, task_of(other).slot.phase);
      });
      if (deadline != SIZE_MAX && entry.task.slot.phase < second_half) deadline = std::min(deadline, second_half);
      if (deadline != SIZE_MAX && deadline > entry.task.slot.phase) entry.task.slot.phase = deadline - 1;
    }
  }

  /// Whether to make a cheap task's result again in a later slot: its operands must still hold there, and those that
  /// are kept only for this must be small. So backward recomputes batch norm and ReLU from a convolution's output.
  bool pays_to_repeat(const OrderedTask& task, const Slot& slot) const {
    const bool leaves_cache =
        task.slot.phase != slot.phase || (task.slot.stage % 2 == 1 && task.slot != slot && !slot.division.cuts_units());
    if (task.cost != Cost::Cheap || !leaves_cache || task.units != slot.division.units) return false;
    size_t kept_bytes = 0;
    for (const Use& use : std::span(task.uses).first(task.uses.size() - 1)) {
      if (list_.buffers[use.buffer].half == Half::First && slot.phase >= second_half) return false;
      bool is_kept_anyway = use.access != Access::Slice;
      for (const Touch touch : touches_[use.buffer]) {
        const Slot& other = task_of(touch).slot;
        const bool is_later = other.phase > slot.phase || (other.phase == slot.phase && other.stage >= slot.stage);
        if (use_of(touch).writes && overwritten_.contains(use.buffer) && other.phase <= slot.phase) return false;
        is_kept_anyway |= is_later;
      }
      kept_bytes += is_kept_anyway ? 0 : list_.buffers[use.buffer].bytes;
    }
    return 2 * kept_bytes <= list_.buffers[task.uses.back().buffer].bytes;
  }

  std::vector<OrderedTask> with_repeats() {
    std::vector<OrderedTask> tasks;
    std::map<std::pair<BufferId, Slot>, BufferId> repeats;
    std::map<BufferId, BufferId> originals;
    for (const Entry& entry : entries_) {
      OrderedTask reader = entry.task;
      for (Use& use : reader.uses) {
        const Touch first = touches_[use.buffer].front();
        const OrderedTask& writer = task_of(first);
        if (use.writes || use.access != Access::Slice || !use_of(first).writes || !is_repeatable(writer)) continue;
        const std::pair key(use.buffer, reader.slot);
        if (!made_on_demand_.contains(key) && !pays_to_repeat(writer, reader.slot)) continue;
        const auto [repeat, is_new] = repeats.try_emplace(key, list_.buffers.size());
        if (is_new) {
          list_.buffers.push_back({list_.buffers[use.buffer].bytes});
          tasks.push_back({writer, reader.slot, true});
          tasks.back().uses.back().buffer = repeat->second;
          originals[repeat->second] = use.buffer;
        }
        use.buffer = repeat->second;
      }
      tasks.push_back(std::move(reader));
    }
    drop_replaced(tasks, originals);
    return tasks;
  }

  /// Removes a task whose readers all got a repeat, and names the repeats that remain as such.
  static void drop_replaced(std::vector<OrderedTask>& tasks, const std::map<BufferId, BufferId>& originals) {
    std::set<BufferId> unread;
    for (const auto& [repeat, original] : originals) unread.insert(original);
    for (const Task& task : tasks) {
      for (const Use& use : task.uses) {
        if (!use.writes) unread.erase(use.buffer);
      }
    }
    std::erase_if(tasks, [&](const Task& task) { return unread.contains(task.uses.back().buffer); });
    for (OrderedTask& task : tasks) {
      if (task.on_demand && unread.erase(originals.at(task.uses.back().buffer)) == 0) task.info.operation += " again";
    }
  }

  TaskList& list_;
  size_t first_phase_;
  size_t fence_;
  bool may_repeat_;
  std::vector<Entry> entries_;
  /// For each buffer.
  std::vector<std::vector<Touch>> touches_;
  /// The bound buffers that some task writes.
  std::set<BufferId> overwritten_;
  /// The buffers that a slot reads with no barrier after their writer, though other threads wrote them.
  std::set<std::pair<BufferId, Slot>> made_on_demand_;
};

}  // namespace

size_t slice_bytes(const Task& task, const std::vector<Buffer>& buffers) {
  size_t bytes = 0;
  for (const Use& use : task.uses) {
    if (use.access == Access::Slice) bytes += buffers[use.buffer].bytes / to_size(task.units);
  }
  return bytes;
}

Ordering order_tasks(TaskList list, bool may_repeat) {
  const size_t setup = gather_setup(list.tasks, list.buffers);
  Ordering ordering{Orderer(list, 0, false).order(std::span(list.tasks).first(setup)), {}};
  for (const OrderedTask& task : ordering.tasks)
    ordering.setup_phases = std::max(ordering.setup_phases, task.slot.phase + 1);
  Orderer rest(list, ordering.setup_phases, may_repeat);
  std::ranges::move(rest.order(std::span(list.tasks).subspan(setup)), std::back_inserter(ordering.tasks));
  ordering.second_half = rest.second_half;
  // Tasks of one phase that are divided differently do not depend on each other.
  std::ranges::stable_sort(ordering.tasks, {}, &OrderedTask::slot);
  ordering.buffers = std::move(list.buffers);
  return ordering;
}

}  // namespace tarn::cpu
