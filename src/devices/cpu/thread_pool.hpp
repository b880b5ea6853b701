#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <exception>
#include <mutex>
#include <thread>
#include <vector>

#include "system/process.hpp"
#include "tarn/step.hpp"

namespace tarn::cpu {

/// The cores that this process may use, but no more than its share of the host's or the container's.
int64_t available_cores();

/// Threads that go through a list of phases together. The caller is thread 0.
class ThreadPool {
 public:
  class Job {
   public:
    virtual ~Job() = default;
    virtual size_t phases() const = 0;
    virtual void run(size_t phase, int64_t thread) const = 0;
  };

  explicit ThreadPool(int64_t size);
  ~ThreadPool();

  int64_t size() const { return size_; }

  /// Does every thread's share of each phase on the calling one.
  void run_alone(const Job& job) const;
  /// Runs each phase on every thread, with a barrier after it. Rethrows the first exception. A `team` does the
  /// work in place of the pool's own threads, which stay asleep.
  void run(const Job& job, const ThreadTeam* team = nullptr);

 private:
  /// False in a forked child, where the caller then does all the work.
  bool has_threads() const { return process_id() == process_; }
  void serve(int64_t thread);
  void work(int64_t thread);
  void do_share(size_t phase, int64_t thread);
  void barrier(int64_t thread, std::chrono::microseconds patience = {});
  bool shares_core(int64_t thread) const;
  void stop();

  int64_t size_;
  /// With more threads than cores, one that spins would spend the CPU quota that the others need.
  bool spins_;
  int64_t process_ = process_id();
  /// The core on which each thread last came to a barrier.
  std::vector<std::atomic<int>> cores_;
  std::vector<std::thread> workers_;
  std::mutex job_mutex_;
  /// Null tells the workers to end.
  const Job* job_ = nullptr;
  std::exception_ptr failure_;

  /// All three are sequentially consistent. So a barrier orders the kernels' plain reads and writes, and a sleeper
  /// cannot miss its round, also on Arm.
  alignas(64) std::atomic<int64_t> arrived_{0};
  alignas(64) std::atomic<uint64_t> round_{0};
  std::atomic<int64_t> sleepers_{0};
  std::mutex mutex_;
  std::condition_variable wake_;
};

}  // namespace tarn::cpu
