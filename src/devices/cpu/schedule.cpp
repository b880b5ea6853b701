#include "devices/cpu/schedule.hpp"

#include <algorithm>
#include <map>
#include <numeric>
#include <set>

#include "devices/cpu/placement.hpp"
#include "tensor/numbers.hpp"

namespace tarn::cpu {
namespace {

/// Writes one worker's orders for a loop.
class OrderWriter {
 public:
  OrderWriter(const Ordering& ordering, const MemoryLayout& layout, int64_t worker, int64_t thread,
              std::vector<Order>& orders)
      : ordering_(ordering),
        layout_(layout),
        worker_(worker),
        own_memory_(static_cast<int64_t>(layout.shared_bytes + to_size(thread) * layout.bytes_per_thread)),
        orders_(orders) {}

  void write(const std::vector<Tile>& tiles) {
    for (size_t index = 0; index < tiles.size(); ++index) {
      const Tile& tile = tiles[index];
      const std::vector<LocalWrite> writes = local_writes(tile, ordering_.buffers, layout_.locations);
      next_write_ = writes.begin();
      fronts_.clear();
      for (const Band& band : tile) {
        const bool is_last = &band == &tile.back();
        look_ahead(band, !is_last ? *(&band + 1) : index + 1 < tiles.size() ? tiles[index + 1].front() : Band());
        for (const Visit& visit : band) invoke(visit);
      }
    }
  }

 private:
  order::Operand start_of(BufferId buffer) const {
    const Location& location = layout_.locations[buffer];
    if (location.kind == Location::Kind::Bound) return {location.place, 0};
    return {{}, static_cast<int64_t>(location.place) + (location.kind == Location::Kind::Local ? own_memory_ : 0)};
  }

  /// The slices that a band touches outside its thread's own memory, in the order of first use.
  std::vector<std::pair<BufferId, Range>> streamed_by(const Band& band) const {
    std::vector<std::pair<BufferId, Range>> streams;
    for (const Visit& visit : band) {
      for (const Use& use : visit.task->uses) {
        if (use.access != Access::Slice || layout_.locations[use.buffer].kind == Location::Kind::Local) continue;
        auto stream = std::ranges::find(streams, use.buffer, &std::pair<BufferId, Range>::first);
        if (stream == streams.end()) stream = streams.insert(stream, {use.buffer, {}});
        stream->second = stream->second.hull(visit.bytes(use, ordering_.buffers[use.buffer].bytes));
      }
    }
    return streams;
  }

  void look_ahead(const Band& band, const Band& next) {
    const auto current = streamed_by(band);
    order::LookAhead ahead;
    for (auto [buffer, bytes] : streamed_by(next)) {
      for (const auto& [held, there] : current) {
        if (held == buffer && there.first <= bytes.first) bytes.first = std::max(bytes.first, there.end);
      }
      order::Operand start = start_of(buffer);
      start.offset += bytes.first;
      if (!bytes.empty()) ahead.starts_and_sizes.emplace_back(start, bytes.size());
    }
    orders_.emplace_back(std::move(ahead));
  }

  void make_room(BufferId buffer) {
    const auto [written, live_from] = *next_write_++;
    int64_t& front = fronts_.try_emplace(buffer, live_from).first->second;
    if (live_from < written.first) {
      if (written.end - front <= layout_.locations[buffer].bytes) return;
      const int64_t start = start_of(buffer).offset;
      orders_.emplace_back(order::Move{{start + live_from - front, start + written.first - front}, start});
    }
    front = live_from;
  }

  order::Operand operand_for(const Visit& visit, const Use& use) {
    const OrderedTask& task = *visit.task;
    const auto bytes = static_cast<int64_t>(ordering_.buffers[use.buffer].bytes);
    order::Operand operand = start_of(use.buffer);
    if (use.keeps_to_units()) operand.offset += bytes / task.units * visit.units.first;
    if (layout_.locations[use.buffer].kind == Location::Kind::Local) {
      if (use.writes) make_room(use.buffer);
      operand.offset -= fronts_.contains(use.buffer) ? fronts_[use.buffer] : 0;
    } else if (use.access == Access::Partial) {
      const int64_t copy_bytes = bytes / task.slot.division.workers;
      operand.offset += copy_bytes * worker_;
      if (cleared_.insert(use.buffer).second)
        orders_.emplace_back(order::Clear{{operand.offset, operand.offset + copy_bytes}});
    }
    return operand;
  }

  void invoke(const Visit& visit) {
    const auto task = to_size(visit.task - ordering_.tasks.data());
    order::Invoke call{
        task, visit.units, visit.rows, {}, own_memory_ + static_cast<int64_t>(layout_.scratch_offsets[task])};
    for (const Use& use : visit.task->uses) call.operands.push_back(operand_for(visit, use));
    orders_.emplace_back(std::move(call));
  }

  const Ordering& ordering_;
  const MemoryLayout& layout_;
  int64_t worker_;
  int64_t own_memory_;
  std::vector<Order>& orders_;
  std::vector<LocalWrite>::const_iterator next_write_;
  /// For each local buffer, which of its bytes lies at the front of its room.
  std::map<BufferId, int64_t> fronts_;
  std::set<BufferId> cleared_;
};

double cycles_in(const std::vector<Order>& orders, const std::vector<Task>& tasks) {
  double cycles = 0;
  for (const Order& order : orders) {
    const auto* call = std::get_if<order::Invoke>(&order);
    if (call == nullptr) continue;
    const Task& task = tasks[call->task];
    cycles += cycles_of(task.info) * static_cast<double>(call->units.size() * call->rows.size()) /
              static_cast<double>(task.units * task.rows.count());
  }
  return cycles;
}

void estimate_sharing(Schedule& schedule, int64_t threads) {
  std::vector<double> totals(to_size(threads));
  double longest_path = 0;
  for (const auto& phase : std::span(schedule.orders).subspan(schedule.setup_phases)) {
    double longest = 0;
    for (size_t thread = 0; thread < totals.size(); ++thread) {
      const double cycles = cycles_in(phase[thread], schedule.tasks);
      totals[thread] += cycles;
      longest = std::max(longest, cycles);
    }
    longest_path += longest;
    ++schedule.sharing.barriers;
  }
  const double all = std::accumulate(totals.begin(), totals.end(), 0.0);
  if (all == 0) return;
  schedule.sharing.busiest = std::ranges::max(totals) * static_cast<double>(threads) / all;
  schedule.sharing.with_waiting = longest_path * static_cast<double>(threads) / all;
  schedule.saved_cycles = all - longest_path;
}

}  // namespace

Schedule make_schedule(TaskList list, bool fusion) {
  const int64_t threads = list.threads;
  Ordering ordering = order_tasks(std::move(list), fusion);
  const std::vector<Loop> loops = form_loops(ordering, threads, fusion);
  const MemoryLayout layout = lay_out(ordering, loops);

  Schedule schedule;
  schedule.setup_phases = ordering.setup_phases;
  schedule.arena_bytes = layout.shared_bytes + to_size(threads) * layout.bytes_per_thread;
  for (const Loop& loop : loops) {
    schedule.orders.resize(loop.slot().phase + 1, std::vector<std::vector<Order>>(to_size(threads)));
    for (int64_t worker = 0; worker < loop.slot().division.workers; ++worker) {
      const int64_t thread = (loop.first_thread + worker) % threads;
      OrderWriter(ordering, layout, worker, thread, schedule.orders.back()[to_size(thread)])
          .write(tiles_of(loop, worker, ordering.buffers));
    }
  }
  schedule.second_half = std::min(ordering.second_half, schedule.orders.size());
  for (Task& task : ordering.tasks) schedule.tasks.push_back(std::move(task));
  estimate_sharing(schedule, threads);
  return schedule;
}

}  // namespace tarn::cpu
