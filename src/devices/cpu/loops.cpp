#include "devices/cpu/loops.hpp"

#include <algorithm>
#include <map>
#include <utility>

#include "tensor/numbers.hpp"

namespace tarn::cpu {
namespace {

using Tasks = std::span<const OrderedTask>;

size_t widest_slices(Tasks tasks, const std::vector<Buffer>& buffers) {
  size_t widest = 1;
  for (const Task& task : tasks) widest = std::max(widest, slice_bytes(task, buffers));
  return widest;
}

int64_t choose_tile(Tasks tasks, const std::vector<Buffer>& buffers) {
  int64_t tile = std::max<int64_t>(static_cast<int64_t>(kTileBytes / widest_slices(tasks, buffers)), 1);
  for (const Task& task : tasks) tile = std::max(tile, task.grain.units);
  const Division& division = tasks.front().slot.division;
  const int64_t share = ceil_div(division.units, division.workers);
  return ceil_div(share, ceil_div(share, std::min(share, tile)));
}

/// The rows of a writer's result that a use needs for some of its own task's rows.
Range rows_read(const Task& reader, const Use& use, Range rows, const Task& writer) {
  const int64_t all = use.footprint ? use.footprint->source().count() : reader.rows.count();
  const Range read = use.footprint ? use.footprint->of(rows) : rows;
  if (read.empty()) return {};
  return {read.first * writer.rows.count() / all, ceil_div(read.end * writer.rows.count(), all)};
}

/// Takes one stage's tasks through a unit. Each band ends where its tasks' shares of the unit would, or later where a
/// task that follows reads further.
class BandCutter {
 public:
  BandCutter(Tasks tasks, const std::vector<Buffer>& buffers) : tasks_(tasks), readers_(tasks.size()) {
    std::map<BufferId, size_t> writers;
    for (size_t index = 0; index < tasks.size(); ++index) {
      for (const Use& use : tasks[index].uses) {
        if (use.writes) writers[use.buffer] = index;
        if (!use.writes && writers.contains(use.buffer)) readers_[writers[use.buffer]].push_back({index, &use});
      }
      const Task& task = tasks[index];
      const auto rank = [&](const Task& each) { return std::pair(each.grain.row_step, slice_bytes(each, buffers)); };
      if (rank(task) > rank(tasks[leader_])) leader_ = index;
    }
    if (tasks.front().slot.stage % 2 == 0) return;
    const int64_t rows = tasks[leader_].rows.count();
    band_rows_ = rows * static_cast<int64_t>(kTileBytes) / static_cast<int64_t>(widest_slices(tasks, buffers));
    for (const Task& task : tasks)
      band_rows_ = std::max(band_rows_, ceil_div(task.grain.rows * rows, task.rows.count()));
  }

  /// `own` counts the rows of the tasks' division.
  void add_bands(Range units, Range own, Tile& tile) const {
    const std::vector<Range> rows = rows_of_tasks(own);
    const Task& leader = tasks_[leader_];
    const Range all = rows[leader_];
    if (band_rows_ >= leader.rows.count() || all.empty()) return add_band(units, rows, tile);
    for (int64_t unit = units.first; unit < units.end; ++unit) {
      std::vector<Range> band;
      band.reserve(rows.size());
      for (const Range& each : rows) band.push_back({each.first, each.first});
      for_each_piece(all, round_up(band_rows_, leader.grain.row_step), [&](Range piece) {
        const int64_t cut = std::min(leader.rows.next_multiple(piece.end, leader.grain.row_step), all.end);
        advance(band, rows, {cut - all.first, all.size()});
        add_band({unit, unit + 1}, band, tile);
      });
    }
  }

 private:
  struct Reader {
    size_t index;
    const Use* use;
  };

  Range demand(size_t writer, const std::vector<Range>& rows) const {
    Range needed;
    for (const auto& [index, use] : readers_[writer])
      needed = needed.hull(rows_read(tasks_[index], *use, rows[index], tasks_[writer]));
    return needed;
  }

  std::vector<Range> rows_of_tasks(Range own) const {
    const bool is_whole = own.size() == tasks_.front().slot.division.rows.count();
    std::vector<Range> rows(tasks_.size(), own);
    for (size_t index = tasks_.size(); index-- > 0;) {
      if (is_whole) {
        rows[index] = {0, tasks_[index].rows.count()};
      } else if (tasks_[index].on_demand) {
        rows[index] = demand(index, rows);
      }
    }
    return rows;
  }

  /// Moves each task's band on, to `done.index` parts in `done.count` of its rows.
  void advance(std::vector<Range>& band, const std::vector<Range>& rows, Part done) const {
    for (size_t index = tasks_.size(); index-- > 0;) {
      const Task& task = tasks_[index];
      const int64_t own_end = done.of(rows[index]).first;
      const int64_t end = task.rows.next_multiple(std::max(own_end, demand(index, band).end), task.grain.row_step);
      band[index] = Range{band[index].end, end}.within(rows[index]);
    }
  }

  void add_band(Range units, const std::vector<Range>& rows, Tile& tile) const {
    Band band;
    for (size_t index = 0; index < tasks_.size(); ++index) {
      if (!rows[index].empty()) band.push_back({&tasks_[index], units, rows[index]});
    }
    if (!band.empty()) tile.push_back(std::move(band));
  }

  Tasks tasks_;
  /// For each task, those that read its results.
  std::vector<std::vector<Reader>> readers_;
  /// The task whose rows set the pace.
  size_t leader_ = 0;
  int64_t band_rows_ = std::numeric_limits<int64_t>::max();
};

}  // namespace

std::vector<Loop> form_loops(const Ordering& ordering, int64_t threads, bool fusion) {
  std::vector<Loop> loops;
  int64_t loop_units = 0;
  for (const OrderedTask& task : ordering.tasks) {
    const bool clash = task.grain.units != 0 && loop_units != 0 &&
                       (task.grain.units == GrainSize::kWholeShare) != (loop_units == GrainSize::kWholeShare);
    if (loops.empty() || loops.back().slot().phase != task.slot.phase ||
        loops.back().slot().division != task.slot.division || clash || !fusion) {
      loops.push_back({{&task, 0}});
      loop_units = 0;
    }
    loop_units = std::max(loop_units, task.grain.units);
    loops.back().tasks = {loops.back().tasks.data(), &task + 1};
  }
  std::map<int64_t, bool> next_is_reversed;
  for (const Loop* previous = nullptr; Loop & loop : loops) {
    const Division& division = loop.slot().division;
    loop.tile = choose_tile(loop.tasks, ordering.buffers);
    if (loop.tile * threads < division.units)
      loop.reversed = std::exchange(next_is_reversed[division.units], !next_is_reversed[division.units]);
    // A single unit sorts first, and so stays on the thread that called the plan.
    if (previous != nullptr && previous->slot().phase == loop.slot().phase && division.workers < threads) {
      const Division& before = previous->slot().division;
      loop.first_thread = (previous->first_thread + (before == division ? 0 : before.workers)) % threads;
    }
    previous = &loop;
  }
  return loops;
}

Range Visit::bytes(const Use& use, size_t buffer_bytes) const {
  const int64_t per_unit = static_cast<int64_t>(buffer_bytes) / task->units;
  if (use.access == Access::Unit || rows.size() == task->rows.count())
    return {units.first * per_unit, units.end * per_unit};
  const int64_t per_row = per_unit / (use.footprint ? use.footprint->source() : task->rows).count();
  const Range touched = use.footprint ? use.footprint->of(rows) : rows;
  return {units.first * per_unit + touched.first * per_row, units.first * per_unit + touched.end * per_row};
}

std::vector<Tile> tiles_of(const Loop& loop, int64_t worker, const std::vector<Buffer>& buffers) {
  std::vector<BandCutter> stages;
  for (auto first = loop.tasks.begin(); first != loop.tasks.end();) {
    const auto end = std::find_if(first, loop.tasks.end(), [&](const auto& task) { return task.slot != first->slot; });
    stages.emplace_back(Tasks(first, end), buffers);
    first = end;
  }
  const int64_t rows = loop.slot().division.rows.count();
  std::vector<Tile> tiles;
  for (Range left = loop.slot().division.share(worker); !left.empty();) {
    const int64_t unit = left.first / rows;
    const Range own = Range{left.first - unit * rows, left.end - unit * rows}.within({0, rows});
    const int64_t count = own.size() == rows ? std::min(loop.tile, left.size() / rows) : 1;
    tiles.emplace_back();
    for (const BandCutter& stage : stages) stage.add_bands({unit, unit + count}, own, tiles.back());
    left.first += count * own.size();
  }
  if (loop.reversed) std::ranges::reverse(tiles);
  return tiles;
}

}  // namespace tarn::cpu
