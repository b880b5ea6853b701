#pragma once

#include <map>

#include "predict/tiler.hpp"
#include "train/feed.hpp"
#include "train/method.hpp"

namespace tarn {

/// Scores a job on one data set, any number of times, with plans made once. The processes share the samples out.
class Evaluator {
 public:
  /// For a task that is not scored, `own_loss` takes the place of `loss`.
  Evaluator(const Job& job, const Dataset& dataset, const Loss& loss, std::shared_ptr<ProcessGroup> processes,
            const FeatureRoom& room = {}, BatchLoss own_loss = {});

  Evaluation run();

 private:
  struct Plan {
    Feed feed;
    Step step;
  };
  /// Takes a tile with its mean loss.
  using Add = std::function<void(int64_t index, const Example& wanted, const Tile& tile, double loss)>;

  Plan& plan_for(int64_t rows);
  void run_batches(const Add& add);
  void run_images(Tiler& tiler, const Add& add);

  const Job& job_;
  const Loss& loss_;
  BatchLoss own_loss_;
  std::shared_ptr<ProcessGroup> processes_;
  Batcher batcher_;
  int64_t batch_size_;
  std::map<int64_t, Plan> plans_;
  std::optional<Tiler> tiler_;
};

}  // namespace tarn
