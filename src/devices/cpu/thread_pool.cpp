#include "devices/cpu/thread_pool.hpp"

#include <algorithm>
#include <chrono>
#include <memory>
#include <utility>

#include "config/launch.hpp"
#include "devices/cpu/simd/isa.hpp"
#include "tensor/fail.hpp"
#include "tensor/numbers.hpp"

namespace tarn::cpu {
namespace {

/// Long enough to bridge the gap between two steps.
constexpr std::chrono::microseconds kSpinTime{200};
/// Within a step the others will come soon, and a virtual machine can take milliseconds to wake an idle core.
constexpr std::chrono::microseconds kPatienceWithinJob{10'000};

}  // namespace

int64_t available_cores() { return usable_cores(read_launch().local_processes); }

ThreadPool::ThreadPool(int64_t size) : size_(size), spins_(size <= available_cores()), cores_(to_size(size)) {
  try {
    for (int64_t thread = 1; thread < size; ++thread) workers_.emplace_back(&ThreadPool::serve, this, thread);
  } catch (const std::system_error& error) {
    arrived_ += size - 1 - std::ssize(workers_);  // for those that never started
    stop();
    fail("cannot start {} threads: {}. Lower device.threads.", size, error.what());
  }
}

ThreadPool::~ThreadPool() {
  if (has_threads()) {
    stop();
    return;
  }
  // Destroying these would wait for threads that are not here.
  for (std::thread& worker : workers_) std::construct_at(&worker);
  std::construct_at(&wake_);
}

void ThreadPool::stop() {
  job_ = nullptr;
  barrier(0);
  for (std::thread& worker : workers_) worker.join();
}

void ThreadPool::run_alone(const Job& job) const {
  for (size_t phase = 0; phase < job.phases(); ++phase) {
    for (int64_t thread = 0; thread < size_; ++thread) job.run(phase, thread);
  }
}

void ThreadPool::run(const Job& job, const ThreadTeam* team) {
  if (job.phases() == 0 || !has_threads()) return run_alone(job);
  const std::lock_guard lock(job_mutex_);
  job_ = &job;
  if (team != nullptr) {
    (*team)(job.phases(), size_, [this](size_t phase, int64_t thread) { do_share(phase, thread); });
  } else {
    barrier(0);
    work(0);
  }
  if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
}

void ThreadPool::serve(int64_t thread) {
  spread_thread(thread);
  for (barrier(thread); job_ != nullptr; barrier(thread)) work(thread);
}

void ThreadPool::work(int64_t thread) {
  for (size_t phase = 0, count = job_->phases(); phase < count; ++phase) {
    do_share(phase, thread);
    barrier(thread, kPatienceWithinJob);
  }
}

void ThreadPool::do_share(size_t phase, int64_t thread) try { job_->run(phase, thread); } catch (...) {
  const std::lock_guard lock(mutex_);
  if (!failure_) failure_ = std::current_exception();
}

bool ThreadPool::shares_core(int64_t thread) const {
  return std::count(cores_.begin(), cores_.end(), cores_[to_size(thread)].load()) > 1;
}

void ThreadPool::barrier(int64_t thread, std::chrono::microseconds patience) {
  cores_[to_size(thread)].store(current_core(), std::memory_order_relaxed);
  const uint64_t round = round_;
  if (++arrived_ == size_) {
    arrived_ = 0;
    ++round_;
    if (sleepers_ > 0) {
      const std::lock_guard lock(mutex_);
      wake_.notify_all();
    }
    return;
  }
  // When another process crowds two threads onto one core, spinning only keeps the partner from running.
  const auto start = std::chrono::steady_clock::now();
  const auto deadline = !spins_ || shares_core(thread) ? start : start + kSpinTime + patience;
  for (auto now = start; now < deadline; now = std::chrono::steady_clock::now()) {
    if (round_ != round) return;
    now < start + kSpinTime ? simd::pause() : std::this_thread::yield();
  }
  std::unique_lock lock(mutex_);
  ++sleepers_;
  wake_.wait(lock, [&] { return round_ != round; });
  --sleepers_;
}

}  // namespace tarn::cpu
