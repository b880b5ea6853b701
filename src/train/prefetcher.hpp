#pragma once

#include <condition_variable>
#include <mutex>
#include <thread>

#include "train/batcher.hpp"

namespace tarn {

/// Loads batches ahead on a thread of its own, so that reading overlaps computing.
class Prefetcher {
 public:
  using Load = std::function<void(int64_t number, Batch& batch)>;

  /// Will load the batches from `first` up to `end`, each of about `floats` values.
  Prefetcher(Load load, int64_t first, int64_t end, int64_t floats);
  Prefetcher(const Prefetcher&) = delete;
  Prefetcher& operator=(const Prefetcher&) = delete;
  ~Prefetcher();

  /// The next batch, good until the next call. Throws what loading it threw.
  Batch& next();

 private:
  void work();
  Batch& slot(int64_t number);

  Load load_;
  std::vector<Batch> ring_;
  std::mutex mutex_;
  std::condition_variable changed_;
  /// The batches from `released_` up to `loaded_` fill the ring; those before `taken_` have been handed out.
  int64_t released_;
  int64_t taken_;
  int64_t loaded_;
  int64_t end_;
  std::exception_ptr failure_;
  std::thread thread_;
};

}  // namespace tarn
