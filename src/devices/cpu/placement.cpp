#include "devices/cpu/placement.hpp"

#include <algorithm>
#include <map>

#include "devices/host_backend.hpp"
#include "graph/memory_plan.hpp"
#include "tensor/numbers.hpp"

namespace tarn::cpu {
namespace {

std::vector<Location> choose_kinds(const std::vector<Buffer>& buffers, const std::vector<Loop>& loops) {
  std::vector<Location> locations(buffers.size(), {Location::Kind::Local});
  std::vector<const Loop*> last_loop(buffers.size());
  for (const Loop& loop : loops) {
    for (const Task& task : loop.tasks) {
      for (const Use& use : task.uses) {
        const Loop* const before = std::exchange(last_loop[use.buffer], &loop);
        if (const auto& binding = buffers[use.buffer].binding) {
          locations[use.buffer] = {Location::Kind::Bound, *binding};
        } else if ((before != nullptr && before != &loop) || !use.keeps_to_units()) {
          locations[use.buffer].kind = Location::Kind::Shared;
        }
      }
    }
  }
  return locations;
}

/// What the tiles need of a local buffer.
struct LocalNeeds {
  /// The most bytes that are in use at once, that outlast a write, and that a tile writes in all.
  int64_t live = 0;
  int64_t kept = 0;
  int64_t written = 0;
  bool outlasts_band = false;

  /// With as much again as is kept, moving that to the front costs less than writing it did.
  int64_t room() const { return std::min(live + kept, written); }
};

void note_needs(const Tile& tile, const std::vector<Buffer>& buffers, const std::vector<Location>& locations,
                std::vector<LocalNeeds>& needs) {
  const std::vector<LocalWrite> writes = local_writes(tile, buffers, locations);
  auto write = writes.begin();
  std::map<BufferId, std::pair<int64_t, const Band*>> first_writes;
  for (const Band& band : tile) {
    for (const Visit& visit : band) {
      for (const Use& use : visit.task->uses) {
        if (locations[use.buffer].kind != Location::Kind::Local) continue;
        LocalNeeds& need = needs[use.buffer];
        auto& [start, last_band] = first_writes[use.buffer];
        if (use.writes) {
          const auto [written, live_from] = *write++;
          if (std::exchange(last_band, &band) == nullptr) start = live_from;
          need.live = std::max(need.live, written.end - live_from);
          need.kept = std::max(need.kept, written.first - live_from);
          need.written = std::max(need.written, written.end - start);
        }
        need.outlasts_band |= need.kept > 0 || last_band != &band;
      }
    }
  }
}

}  // namespace

std::vector<LocalWrite> local_writes(const Tile& tile, const std::vector<Buffer>& buffers,
                                     const std::vector<Location>& locations) {
  std::vector<LocalWrite> writes;
  std::map<BufferId, int64_t> lowest;
  for (auto band = tile.rbegin(); band != tile.rend(); ++band) {
    for (auto visit = band->rbegin(); visit != band->rend(); ++visit) {
      for (auto use = visit->task->uses.rbegin(); use != visit->task->uses.rend(); ++use) {
        if (locations[use->buffer].kind != Location::Kind::Local) continue;
        const Range bytes = visit->bytes(*use, buffers[use->buffer].bytes);
        if (bytes.empty()) continue;
        int64_t& low = lowest.try_emplace(use->buffer, bytes.first).first->second;
        low = std::min(low, bytes.first);
        if (use->writes) writes.push_back({bytes, low});
      }
    }
  }
  std::ranges::reverse(writes);
  return writes;
}

// Shared buffers live for whole phases, since threads drift apart within one. Local ones live from task to task, or
// from stage to stage if one band leaves rows in them for another.
MemoryLayout lay_out(const Ordering& ordering, const std::vector<Loop>& loops) {
  const auto& [tasks, buffers, setup_phases, second_half] = ordering;
  MemoryLayout layout{choose_kinds(buffers, loops), {}};
  std::vector<LocalNeeds> needs(buffers.size());
  for (const Loop& loop : loops) {
    for (int64_t worker = 0; worker < loop.slot().division.workers; ++worker) {
      for (const Tile& tile : tiles_of(loop, worker, buffers)) note_needs(tile, buffers, layout.locations, needs);
    }
  }

  std::vector<Lifetime> shared(buffers.size(), {0, SIZE_MAX, 0});
  std::vector<Lifetime> local = shared;
  const auto extend = [](Lifetime& life, size_t bytes, size_t first, size_t last) {
    life = {bytes, std::min(life.first, first), std::max(life.last, last)};
  };
  for (size_t index = 0; index < tasks.size(); ++index) {
    const Slot& slot = tasks[index].slot;
    const size_t stage_first = to_size(std::ranges::lower_bound(tasks, slot, {}, &OrderedTask::slot) - tasks.begin());
    const size_t stage_end = to_size(std::ranges::upper_bound(tasks, slot, {}, &OrderedTask::slot) - tasks.begin());
    local.push_back({to_size(tasks[index].scratch_floats) * sizeof(float), index, index});
    for (const Use& use : tasks[index].uses) {
      Location& location = layout.locations[use.buffer];
      if (location.kind == Location::Kind::Shared) {
        const bool is_kept = buffers[use.buffer].steady && slot.phase >= setup_phases;
        extend(shared[use.buffer], buffers[use.buffer].bytes, slot.phase, is_kept ? SIZE_MAX : slot.phase);
      } else if (location.kind == Location::Kind::Local) {
        const bool spans_stage = needs[use.buffer].outlasts_band && slot.stage % 2 == 1;
        location.bytes = needs[use.buffer].room();
        extend(local[use.buffer], to_size(location.bytes), spans_stage ? stage_first : index,
               spans_stage ? stage_end - 1 : index);
      }
    }
  }
  const Placement shared_places = place(shared, HostBackend::kAlignment);
  const Placement local_places = place(local, HostBackend::kAlignment);
  for (size_t buffer = 0; buffer < buffers.size(); ++buffer) {
    Location& location = layout.locations[buffer];
    if (location.kind == Location::Kind::Bound) continue;
    location.place = (location.kind == Location::Kind::Local ? local_places : shared_places).offsets[buffer];
  }
  layout.scratch_offsets.assign(local_places.offsets.begin() + std::ssize(buffers), local_places.offsets.end());
  layout.shared_bytes = shared_places.total_bytes;
  layout.bytes_per_thread = local_places.total_bytes;
  return layout;
}

}  // namespace tarn::cpu
