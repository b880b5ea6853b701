#include "devices/cpu/plan.hpp"

#include <algorithm>
#include <cstring>

#include "devices/cpu/simd/lookahead.hpp"
#include "devices/host_backend.hpp"
#include "tensor/numbers.hpp"
#include "tensor/stopwatch.hpp"

namespace tarn::cpu {

/// One run of the plan.
class ThreadedPlan::Run : public Team::Job {
 public:
  /// `seconds`, if not null, has an entry for each thread and task.
  Run(const ThreadedPlan& plan, const Bindings& bindings, double* seconds)
      : plan_(plan), schedule_(plan.schedule_), bindings_(bindings), seconds_(seconds) {}

  size_t phases() const override { return schedule_.phases.size() - skipped_phases(); }

  void run(size_t phase, int64_t thread) const override {
    const simd::DenormalMode mode(plan_.flush_denormals_);
    for (const Loop& loop : schedule_.phases[skipped_phases() + phase]) {
      const int64_t workers = std::min(loop.units, plan_.team_.size());
      if (thread >= workers) continue;
      const Part share{thread, workers};
      const int64_t units = share.size(loop.units);
      for (int64_t done = 0; done < units; done += loop.tile) {
        const int64_t count = std::min(loop.tile, units - done);
        const int64_t first = share.first(loop.units) + (loop.reversed ? units - done - count : done);
        const int64_t next_count = std::min(loop.tile, units - done - count);
        look_ahead(loop, loop.reversed ? first - next_count : first + count, next_count);
        for (size_t task = loop.first_task; task < loop.end_task; ++task)
          call_and_time(task, {share, first, count, done == 0});
      }
    }
  }

 private:
  struct Tile {
    /// The thread, among those that work on the loop.
    Part thread;
    int64_t first;
    int64_t count;
    bool starts_share;
  };

  size_t skipped_phases() const { return bindings_.warm ? schedule_.setup_phases : 0; }

  void look_ahead(const Loop& loop, int64_t first, int64_t count) const {
    simd::lookahead.clear();
    for (const BufferId buffer : loop.streamed) {
      const size_t unit = schedule_.buffers[buffer].bytes / to_size(loop.units);
      const std::byte* const start = bindings_.arena.pointer() + schedule_.locations[buffer].place;
      if (count > 0) simd::lookahead.add({start + unit * to_size(first), unit * to_size(count)});
    }
  }

  void call_and_time(size_t task, const Tile& tile) const {
    if (seconds_ == nullptr) return call(task, tile);
    const Stopwatch stopwatch;
    call(task, tile);
    seconds_[to_size(tile.thread.index) * schedule_.tasks.size() + task] += stopwatch.seconds();
  }

  void call(size_t index, const Tile& tile) const {
    const Task& task = schedule_.tasks[index];
    std::byte* const arena = bindings_.arena.pointer();
    std::byte* const own = arena + schedule_.shared_bytes +
                           to_size(tile.thread.index) * (plan_.pointer_bytes_ + schedule_.bytes_per_thread);
    std::byte* const local = own + plan_.pointer_bytes_;
    const std::span operands(reinterpret_cast<std::byte**>(own), task.uses.size());
    std::ranges::transform(task.uses, operands.begin(), [&](const Use& use) {
      const auto [kind, place] = schedule_.locations[use.buffer];
      if (kind == Location::Kind::Local) return local + place;
      std::byte* const start = kind == Location::Kind::Bound ? bindings_.tensors[place].pointer() : arena + place;
      const size_t bytes = schedule_.buffers[use.buffer].bytes;
      if (use.access == Access::Whole) return start;
      if (use.access == Access::Slice) return start + bytes / to_size(task.units) * to_size(tile.first);
      const size_t copy_bytes = bytes / to_size(tile.thread.count);
      std::byte* const copy = start + copy_bytes * to_size(tile.thread.index);
      if (tile.starts_share) std::memset(copy, 0, copy_bytes);
      return copy;
    });
    task.run({tile.first, tile.count, operands, reinterpret_cast<float*>(local + schedule_.scratch_offsets[index])});
  }

  const ThreadedPlan& plan_;
  const Schedule& schedule_;
  const Bindings& bindings_;
  double* seconds_;
};

ThreadedPlan::ThreadedPlan(Schedule schedule, Team& team, bool flush_denormals)
    : schedule_(std::move(schedule)), team_(team), flush_denormals_(flush_denormals) {
  constexpr double kCyclesToWakeTeam = 20e3;
  double cycles = 0;
  for (const Task& task : schedule_.tasks) {
    const bool is_setup = schedule_.buffers[task.uses.back().buffer].steady && task.uses.back().writes;
    if (task.units > 1 && !is_setup) cycles += task.info.flops / 32 + task.info.bytes / 8;
    pointer_bytes_ = std::max(pointer_bytes_, round_up(task.uses.size() * sizeof(void*), HostBackend::kAlignment));
  }
  parallel_ = cycles > kCyclesToWakeTeam;
}

size_t ThreadedPlan::arena_bytes() const {
  return schedule_.shared_bytes + to_size(team_.size()) * (pointer_bytes_ + schedule_.bytes_per_thread);
}

std::vector<KernelInfo> ThreadedPlan::kernels() const {
  std::vector<KernelInfo> infos;
  for (const Task& task : schedule_.tasks) infos.push_back(task.info);
  return infos;
}

void ThreadedPlan::execute(const Run& run) { parallel_ ? team_.run(run) : team_.run_alone(run); }

void ThreadedPlan::run(const Bindings& bindings) { execute(Run(*this, bindings, nullptr)); }

std::vector<double> ThreadedPlan::profile(const Bindings& bindings) {
  std::vector<double> means(schedule_.tasks.size());
  std::vector<double> seconds(means.size() * to_size(team_.size()));
  execute(Run(*this, bindings, seconds.data()));
  for (size_t i = 0; i < seconds.size(); ++i) means[i % means.size()] += seconds[i] / static_cast<double>(team_.size());
  return means;
}

}  // namespace tarn::cpu
