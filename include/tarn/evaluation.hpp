#pragma once

#include <vector>

#include "tarn/data.hpp"
#include "tarn/loss.hpp"

namespace tarn {

/// A sample that the model gets wrong.
struct Mistake {
  int64_t index = 0;
  int64_t label = 0;
  int64_t prediction = 0;
  /// The probability that the model gives its prediction.
  double confidence = 0;
};

/// How a model does on a data set.
struct Evaluation {
  double loss = 0;
  /// From 0 to 1.
  double accuracy = 0;
  /// `confusion[label][prediction]` counts samples. Empty for regression.
  std::vector<std::vector<int64_t>> confusion{};
  /// The worst few, the worst first.
  std::vector<Mistake> mistakes{};
  /// For regression, over all targets.
  double mean_absolute_error = 0;
};

/// Runs a built model in inference mode over all of `dataset`. A single output is the logit or value of class 1.
Evaluation evaluate(Network& network, const Dataset& dataset, const Normalization& normalization,
                    const LossOptions& loss = CrossEntropy{});

/// A cell of the confusion matrix, off its diagonal.
struct Confusion {
  int64_t label = 0;
  int64_t prediction = 0;
  int64_t count = 0;
};

/// Up to `most` of the cells that are not zero, the largest first.
std::vector<Confusion> commonest_confusions(const Evaluation& scores, size_t most);

}  // namespace tarn
