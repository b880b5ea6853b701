#include "devices/cpu/schedule.hpp"

#include <algorithm>
#include <map>
#include <utility>

#include "devices/host_backend.hpp"
#include "graph/memory_plan.hpp"
#include "tensor/numbers.hpp"

namespace tarn::cpu {
namespace {

/// What the slices of one task may fill: a part of the second-level cache that leaves room for weights.
constexpr size_t kTileBytes = 128 << 10;

struct PhasedTask {
  Task task;
  size_t phase = 0;
};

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

/// Gives each task the earliest phase after those it depends on. It may share a phase with one of them if every
/// thread then needs only what it wrote itself. Only tasks that depend on none, such as packing, pass a fence.
std::vector<PhasedTask> assign_phases(std::span<Task> tasks, size_t first_phase, size_t buffer_count) {
  struct Touch {
    Use use;
    int64_t units;
    size_t phase;
  };
  std::vector<std::vector<Touch>> history(buffer_count);
  std::vector<PhasedTask> phased;
  size_t fence = first_phase;
  for (Task& task : tasks) {
    size_t phase = task.is_fence ? fence : first_phase;
    for (const Use& use : task.uses) {
      for (const Touch& earlier : history[use.buffer]) {
        if (!use.writes && !earlier.use.writes) continue;
        const bool both_slices = use.access == Access::Slice && earlier.use.access == Access::Slice;
        const bool same_thread = earlier.units == task.units && (both_slices || task.units == 1);
        phase = std::max({phase, fence, earlier.phase + (same_thread ? 0 : 1)});
      }
    }
    if (task.is_fence) fence = phase;
    for (const Use& use : task.uses) history[use.buffer].push_back({use, task.units, phase});
    phased.push_back({std::move(task), phase});
  }
  return phased;
}

/// Repeats a cheap task in each later phase that reads its result, if its own input is kept that long anyway. So
/// backward recomputes batch norm and ReLU from a convolution's output, and their result never leaves the cache.
void recompute_cheap_tasks(std::vector<PhasedTask>& tasks, std::vector<Buffer>& buffers) {
  std::vector<size_t> last_phase(buffers.size());
  for (const auto& [task, phase] : tasks) {
    for (const Use& use : task.uses) last_phase[use.buffer] = std::max(last_phase[use.buffer], phase);
  }
  const auto can_repeat = [&](const Task& task, size_t phase) {
    return std::ranges::all_of(task.uses, [&](const Use& use) {
      return !buffers[use.buffer].binding && (use.access != Access::Slice || last_phase[use.buffer] >= phase);
    });
  };
  std::map<BufferId, PhasedTask> recipes;
  std::map<std::pair<BufferId, size_t>, BufferId> repeats;
  std::vector<PhasedTask> result;
  for (PhasedTask& reader : tasks) {
    if (reader.task.cheap) recipes.emplace(reader.task.uses.back().buffer, reader);
    for (Use& use : reader.task.uses) {
      const auto recipe = recipes.find(use.buffer);
      if (recipe == recipes.end() || use.access != Access::Slice) continue;
      const auto& [task, phase] = recipe->second;
      if (phase == reader.phase || task.units != reader.task.units || !can_repeat(task, reader.phase)) continue;
      const auto [repeat, is_new] = repeats.try_emplace({use.buffer, reader.phase}, buffers.size());
      if (is_new) {
        buffers.push_back({buffers[use.buffer].bytes});
        result.push_back({task, reader.phase});
        result.back().task.uses.back().buffer = repeat->second;
        result.back().task.info.operation += " again";
      }
      use.buffer = repeat->second;
    }
    result.push_back(std::move(reader));
  }
  tasks = std::move(result);
}

size_t slice_bytes(const Task& task, const std::vector<Buffer>& buffers) {
  size_t bytes = 0;
  for (const Use& use : task.uses) {
    if (use.access == Access::Slice) bytes += buffers[use.buffer].bytes / to_size(task.units);
  }
  return bytes;
}

int64_t choose_tile(std::span<const Task> tasks, const std::vector<Buffer>& buffers, int64_t threads) {
  size_t widest = 1;
  int64_t wanted = 1;
  for (const Task& task : tasks) {
    widest = std::max(widest, slice_bytes(task, buffers));
    wanted = std::max(wanted, task.wanted_units);
  }
  const int64_t share = ceil_div(tasks.front().units, threads);
  const int64_t tile = std::min(share, std::max(wanted, static_cast<int64_t>(kTileBytes / widest)));
  return ceil_div(share, ceil_div(share, tile));
}

/// Tasks of one phase with different units do not depend on each other, so they can be grouped by their units.
void form_loops(std::vector<PhasedTask> tasks, Schedule& schedule, int64_t threads, bool fusion) {
  std::ranges::stable_sort(tasks, {}, [](const PhasedTask& entry) { return std::pair(entry.phase, entry.task.units); });
  int64_t loop_wants = 0;
  for (auto& [task, phase] : tasks) {
    schedule.phases.resize(phase + 1);
    Phase& loops = schedule.phases.back();
    const bool clash = task.wanted_units != 0 && loop_wants != 0 &&
                       (task.wanted_units == Task::kWholeShare) != (loop_wants == Task::kWholeShare);
    if (loops.empty() || loops.back().units != task.units || clash || !fusion) {
      loops.push_back({schedule.tasks.size(), schedule.tasks.size(), task.units});
      loop_wants = 0;
    }
    loop_wants = std::max(loop_wants, task.wanted_units);
    ++loops.back().end_task;
    schedule.tasks.push_back(std::move(task));
  }
  std::map<int64_t, bool> next_is_reversed;
  for (Phase& loops : schedule.phases) {
    for (Loop& loop : loops) {
      loop.tile =
          choose_tile({&schedule.tasks[loop.first_task], loop.end_task - loop.first_task}, schedule.buffers, threads);
      if (loop.tile * threads >= loop.units) continue;
      loop.reversed = std::exchange(next_is_reversed[loop.units], !next_is_reversed[loop.units]);
    }
  }
}

/// Shared buffers live for whole phases, since threads drift apart within one. Local ones live from task to task.
void place_buffers(Schedule& schedule) {
  const size_t count = schedule.buffers.size();
  std::vector<Lifetime> shared(count);
  std::vector<Lifetime> local(count);
  std::vector<const Loop*> first_loop(count);
  std::vector<bool> is_local(count, true);
  for (size_t phase = 0; phase < schedule.phases.size(); ++phase) {
    for (const Loop& loop : schedule.phases[phase]) {
      for (size_t index = loop.first_task; index < loop.end_task; ++index) {
        const Task& task = schedule.tasks[index];
        local.push_back({to_size(task.scratch_floats) * sizeof(float), index, index});
        for (const auto& [buffer, access, writes] : task.uses) {
          if (first_loop[buffer] == nullptr) {
            const size_t bytes = schedule.buffers[buffer].bytes;
            first_loop[buffer] = &loop;
            shared[buffer] = {bytes, phase, phase};
            local[buffer] = {bytes / to_size(loop.units) * to_size(loop.tile), index, index};
          }
          const bool is_kept = schedule.buffers[buffer].steady && phase >= schedule.setup_phases;
          shared[buffer].last = is_kept ? schedule.phases.size() : phase;
          local[buffer].last = index;
          if (first_loop[buffer] != &loop || access != Access::Slice) is_local[buffer] = false;
        }
      }
    }
  }
  for (size_t buffer = 0; buffer < count; ++buffer) {
    if (schedule.buffers[buffer].binding || is_local[buffer]) shared[buffer].bytes = 0;
    if (schedule.buffers[buffer].binding || !is_local[buffer]) local[buffer].bytes = 0;
  }
  const Placement shared_places = place(shared, HostBackend::kAlignment);
  const Placement local_places = place(local, HostBackend::kAlignment);
  for (size_t buffer = 0; buffer < count; ++buffer) {
    const auto& binding = schedule.buffers[buffer].binding;
    schedule.locations.push_back(binding            ? Location{Location::Kind::Bound, *binding}
                                 : is_local[buffer] ? Location{Location::Kind::Local, local_places.offsets[buffer]}
                                                    : Location{Location::Kind::Shared, shared_places.offsets[buffer]});
  }
  schedule.scratch_offsets.assign(local_places.offsets.begin() + static_cast<ptrdiff_t>(count),
                                  local_places.offsets.end());
  schedule.shared_bytes = shared_places.total_bytes;
  schedule.bytes_per_thread = local_places.total_bytes;
}

void list_streamed_buffers(const Schedule& schedule, Loop& loop) {
  for (size_t task = loop.first_task; task < loop.end_task; ++task) {
    for (const auto& [buffer, access, writes] : schedule.tasks[task].uses) {
      const bool is_streamed = access == Access::Slice && schedule.locations[buffer].kind == Location::Kind::Shared;
      if (is_streamed && std::ranges::count(loop.streamed, buffer) == 0) loop.streamed.push_back(buffer);
    }
  }
}

}  // namespace

Schedule make_schedule(TaskList list, bool fusion) {
  Schedule schedule;
  schedule.buffers = std::move(list.buffers);
  const size_t setup = gather_setup(list.tasks, schedule.buffers);
  std::vector<PhasedTask> tasks = assign_phases(std::span(list.tasks).first(setup), 0, schedule.buffers.size());
  for (const PhasedTask& entry : tasks) schedule.setup_phases = std::max(schedule.setup_phases, entry.phase + 1);
  std::ranges::move(assign_phases(std::span(list.tasks).subspan(setup), schedule.setup_phases, schedule.buffers.size()),
                    std::back_inserter(tasks));
  if (fusion) recompute_cheap_tasks(tasks, schedule.buffers);
  form_loops(std::move(tasks), schedule, list.threads, fusion);
  place_buffers(schedule);
  for (Phase& loops : schedule.phases) {
    for (Loop& loop : loops) list_streamed_buffers(schedule, loop);
  }
  return schedule;
}

}  // namespace tarn::cpu
