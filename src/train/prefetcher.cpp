#include "train/prefetcher.hpp"

#include <algorithm>

#include "tensor/numbers.hpp"

namespace tarn {
namespace {

constexpr int64_t kRingFloats = 1 << 20;

}  // namespace

Prefetcher::Prefetcher(Load load, int64_t first, int64_t end, int64_t floats)
    : load_(std::move(load)),
      ring_(to_size(std::clamp<int64_t>(kRingFloats / floats, 2, 16))),
      released_(first),
      taken_(first),
      loaded_(first),
      end_(end),
      thread_(&Prefetcher::work, this) {}

Prefetcher::~Prefetcher() {
  {
    const std::lock_guard lock(mutex_);
    end_ = 0;
  }
  changed_.notify_all();
  thread_.join();
}

Batch& Prefetcher::slot(int64_t number) { return ring_[to_size(number) % ring_.size()]; }

// The loader sleeps until half of the ring is free: each time it wakes, it takes a core from the kernels.
Batch& Prefetcher::next() {
  std::unique_lock lock(mutex_);
  released_ = taken_;
  if (2 * (loaded_ - released_) <= std::ssize(ring_)) changed_.notify_all();
  changed_.wait(lock, [&] { return loaded_ > taken_ || failure_; });
  if (loaded_ == taken_) std::rethrow_exception(failure_);
  return slot(taken_++);
}

void Prefetcher::work() {
  std::unique_lock lock(mutex_);
  while (!failure_) {
    changed_.wait(lock, [&] { return loaded_ >= end_ || loaded_ - released_ < std::ssize(ring_); });
    if (loaded_ >= end_) return;
    lock.unlock();
    std::exception_ptr failure;
    try {
      load_(loaded_, slot(loaded_));
    } catch (...) {
      failure = std::current_exception();
    }
    lock.lock();
    failure_ = failure;
    if (!failure) ++loaded_;
    changed_.notify_all();
  }
}

}  // namespace tarn
