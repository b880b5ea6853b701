#include "devices/cpu/plan.hpp"

#include <algorithm>
#include <cstring>

#include "devices/cpu/simd/lookahead.hpp"
#include "devices/host_backend.hpp"
#include "tensor/numbers.hpp"
#include "tensor/stopwatch.hpp"

namespace tarn::cpu {

/// One run of the plan.
class ThreadedPlan::Run : public ThreadPool::Job {
 public:
  /// `seconds`, if not null, has an entry for each thread and task.
  Run(const ThreadedPlan& plan, const Bindings& bindings, double* seconds)
      : plan_(plan), schedule_(plan.schedule_), bindings_(bindings), seconds_(seconds) {}

  size_t phases() const override {
    return (bindings_.half == Half::First ? schedule_.second_half : schedule_.orders.size()) - skipped_phases();
  }

  void run(size_t phase, int64_t thread) const override {
    const simd::DenormalMode mode(plan_.flush_denormals_);
    for (const Order& order : schedule_.orders[skipped_phases() + phase][to_size(thread)])
      std::visit([&](const auto& typed) { carry_out(typed, to_size(thread)); }, order);
  }

 private:
  size_t skipped_phases() const {
    if (bindings_.half == Half::Second) return schedule_.second_half;
    return bindings_.warm ? schedule_.setup_phases : 0;
  }

  std::byte* pointer(const order::Operand& operand) const {
    return (operand.binding ? bindings_.tensors[*operand.binding] : bindings_.arena).pointer() + operand.offset;
  }

  void carry_out(const order::Clear& clear, size_t /*thread*/) const {
    std::memset(pointer({{}, clear.bytes.first}), 0, to_size(clear.bytes.size()));
  }

  void carry_out(const order::Move& move, size_t /*thread*/) const {
    std::memmove(pointer({{}, move.target}), pointer({{}, move.bytes.first}), to_size(move.bytes.size()));
  }

  void carry_out(const order::LookAhead& ahead, size_t /*thread*/) const {
    simd::Lookahead& lookahead = simd::lookahead;
    lookahead.clear();
    for (const auto& [start, size] : ahead.starts_and_sizes) lookahead.add({pointer(start), to_size(size)});
  }

  void carry_out(const order::Invoke& invoke, size_t thread) const {
    const Task& task = schedule_.tasks[invoke.task];
    std::byte* const room = bindings_.arena.pointer() + schedule_.arena_bytes + thread * plan_.pointer_bytes_;
    const std::span operands(reinterpret_cast<std::byte**>(room), invoke.operands.size());
    std::ranges::transform(invoke.operands, operands.begin(),
                           [&](const order::Operand& each) { return pointer(each); });
    const Call call{{invoke.units.size(), invoke.rows, task.rows.count()},
                    invoke.units.first,
                    operands,
                    reinterpret_cast<float*>(pointer({{}, invoke.scratch}))};
    if (seconds_ == nullptr) return task.run(call);
    const Stopwatch stopwatch;
    task.run(call);
    seconds_[thread * schedule_.tasks.size() + invoke.task] += stopwatch.seconds();
  }

  const ThreadedPlan& plan_;
  const Schedule& schedule_;
  const Bindings& bindings_;
  double* seconds_;
};

ThreadedPlan::ThreadedPlan(Schedule schedule, ThreadPool& pool, bool flush_denormals)
    : schedule_(std::move(schedule)), pool_(pool), flush_denormals_(flush_denormals) {
  for (const Task& task : schedule_.tasks)
    pointer_bytes_ = std::max(pointer_bytes_, round_up(task.uses.size() * sizeof(void*), HostBackend::kAlignment));
}

size_t ThreadedPlan::arena_bytes() const { return schedule_.arena_bytes + to_size(pool_.size()) * pointer_bytes_; }

std::vector<KernelInfo> ThreadedPlan::kernels() const {
  std::vector<KernelInfo> infos;
  infos.reserve(schedule_.tasks.size());
  for (const Task& task : schedule_.tasks) infos.push_back(task.info);
  return infos;
}

void ThreadedPlan::execute(const Run& run, const ThreadTeam* team) {
  constexpr double kCyclesToWakePool = 10e3;
  schedule_.saved_cycles > kCyclesToWakePool ? pool_.run(run, team) : pool_.run_alone(run);
}

void ThreadedPlan::run(const Bindings& bindings) { execute(Run(*this, bindings, nullptr), bindings.team); }

std::vector<double> ThreadedPlan::profile(const Bindings& bindings) {
  std::vector<double> means(schedule_.tasks.size());
  std::vector<double> seconds(means.size() * to_size(pool_.size()));
  execute(Run(*this, bindings, seconds.data()), bindings.team);
  for (size_t i = 0; i < seconds.size(); ++i) means[i % means.size()] += seconds[i] / static_cast<double>(pool_.size());
  return means;
}

}  // namespace tarn::cpu
