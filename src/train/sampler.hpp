#pragma once

#include "tarn/trainer.hpp"
#include "train/batcher.hpp"

namespace tarn {

/// The indices of `count` samples in an order that depends only on the seed and the epoch.
std::vector<int32_t> shuffled_order(int64_t count, uint64_t seed, int64_t epoch);

/// Says what each training step reads. That follows from the step's number alone, so a run can resume at any step
/// and with any number of processes.
class Sampler {
 public:
  /// With `fills_batches`, an epoch's last batch goes on with its first samples, and so has the full size.
  Sampler(const Batcher& batcher, const FitOptions& options, std::shared_ptr<ProcessGroup> processes,
          bool fills_batches = false);

  int64_t steps_per_epoch() const;
  /// A step has the batches from its first up to the next step's. Both count from 0.
  int64_t first_batch_of(int64_t step) const;
  /// This process's part of a batch.
  Shard share_of(int64_t number) const;
  /// Gathers that part. One thread at a time may call this.
  void load(int64_t number, Batch& batch);

 private:
  const Batcher& batcher_;
  const FitOptions& options_;
  std::shared_ptr<ProcessGroup> processes_;
  bool fills_batches_;
  int64_t samples_;
  int64_t epoch_batches_;
  int64_t ordered_epoch_ = 0;
  std::vector<int32_t> order_;
};

}  // namespace tarn
