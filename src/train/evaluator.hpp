#pragma once

#include <map>

#include "tarn/trainer.hpp"
#include "train/batcher.hpp"

namespace tarn {

/// Checks that `dataset` suits a built network that gives one vector per sample, and prepares its batches.
Batcher make_batcher(Network& network, const Dataset& dataset, const Normalization& normalization, const Loss& loss);

/// Scores a network on one data set, any number of times, with plans made once.
class Evaluator {
 public:
  Evaluator(Network& network, const Dataset& dataset, const Normalization& normalization, const Loss& loss);

  Evaluation run();

 private:
  struct Pass {
    Tensor input;
    Tensor target;
    Step step;
  };

  Pass& pass_for(int64_t batch);
  double weight_of(int64_t label) const;

  Network& network_;
  const Dataset& dataset_;
  const Loss& loss_;
  Batcher batcher_;
  std::map<int64_t, Pass> passes_;
};

}  // namespace tarn
