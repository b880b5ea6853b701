#pragma once

#include <map>

#include "tarn/step.hpp"
#include "train/feed.hpp"

namespace tarn {

/// Scores a network on one data set, any number of times, with plans made once. The processes share the batches out.
class Evaluator {
 public:
  Evaluator(Network& network, const Dataset& dataset, const Normalization& normalization, const Loss& loss,
            std::shared_ptr<ProcessGroup> processes);

  /// 0 for regression.
  int64_t classes() const { return batcher_.classes(); }
  /// The confusion matrix comes in its sparse form alone.
  Evaluation run();

 private:
  struct Pass {
    Feed feed;
    Step step;
  };

  Pass& pass_for(int64_t rows);

  Network& network_;
  const Loss& loss_;
  std::shared_ptr<ProcessGroup> processes_;
  Batcher batcher_;
  int64_t batch_size_;
  std::map<int64_t, Pass> passes_;
};

}  // namespace tarn
