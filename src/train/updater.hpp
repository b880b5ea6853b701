#pragma once

#include <map>

#include "tarn/step.hpp"
#include "tensor/stopwatch.hpp"
#include "train/checkpoint.hpp"
#include "train/feed.hpp"

namespace tarn {

/// Throws Diverged if `value` is not finite.
void check_finite(const std::string& what, double value, int64_t step);

/// Runs training steps. Their losses wait on the device, so that the host need not wait for each.
class Updater {
 public:
  Updater(Optimizer& optimizer, const Batcher& batcher, const Loss& loss);

  /// Plans the step for a share now, so that its faults show before anything is changed.
  void prepare(const BatchShare& share) { plan_for(share); }
  void update(const Batch& batch, const BatchShare& share);

  /// Whether it is time to call `take_losses`. With several processes, which must agree on that, it always is.
  bool losses_are_due() const;
  /// Adds the waiting losses, the last of them from `last_step`, to `epoch`, and returns their own mean. Throws if one
  /// is not finite.
  double take_losses(int64_t last_step, LossTotal& epoch);

 private:
  static constexpr int64_t kMaxWaiting = 64;

  struct Plan {
    Feed feed;
    Step step;
  };

  Plan& plan_for(const BatchShare& share);

  Optimizer& optimizer_;
  const Batcher& batcher_;
  const Loss& loss_;
  /// By the size of the whole batch: the full one, and the last of an epoch.
  std::map<int64_t, Plan> plans_;
  Tensor losses_;
  std::vector<BatchShare> waiting_;
  Stopwatch since_taken_;
};

}  // namespace tarn
