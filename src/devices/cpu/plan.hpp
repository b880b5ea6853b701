#pragma once

#include "devices/cpu/schedule.hpp"
#include "devices/cpu/thread_pool.hpp"
#include "graph/backend.hpp"

namespace tarn::cpu {

/// Runs a schedule on a thread pool.
class ThreadedPlan : public Plan {
 public:
  /// With `flush_denormals`, results too small for a normal float become zero, which keeps their cost down.
  ThreadedPlan(Schedule schedule, ThreadPool& pool, bool flush_denormals);

  size_t arena_bytes() const override;
  std::vector<KernelInfo> kernels() const override;
  WorkSharing work_sharing() const override { return schedule_.sharing; }
  void run(const Bindings& bindings) override;
  /// A kernel's time is the mean over the threads, so the times add up to the step's, less the waiting.
  std::vector<double> profile(const Bindings& bindings) override;

 private:
  class Run;

  void execute(const Run& run, const ThreadTeam* team);

  Schedule schedule_;
  ThreadPool& pool_;
  bool flush_denormals_;
  /// The arena ends with this much room for each thread, for one call's operand pointers.
  size_t pointer_bytes_ = 0;
};

}  // namespace tarn::cpu
