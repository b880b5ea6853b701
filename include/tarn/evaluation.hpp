#pragma once

#include <map>
#include <string>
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

/// A cell of the confusion matrix.
struct Confusion {
  int64_t label = 0;
  int64_t prediction = 0;
  int64_t count = 0;
};

/// A confusion matrix as its cells that are not zero, by label and then by prediction.
struct SparseConfusion {
  /// 0 for regression.
  int64_t classes = 0;
  std::vector<Confusion> cells{};
};

/// Whether an Evaluation gets the whole `confusion` matrix, which takes 8 bytes for each pair of classes, beside
/// `sparse_confusion`.
enum class ConfusionForm : uint8_t { Dense, Sparse };

/// A sample, and its own value of the task's first metric.
struct Case {
  int64_t index = 0;
  double score = 0;
};

/// How a model does on a data set.
struct Evaluation {
  double loss = 0;
  /// From 0 to 1.
  double accuracy = 0;
  /// `confusion[label][prediction]` counts samples. Empty for regression, and with `ConfusionForm::Sparse`.
  std::vector<std::vector<int64_t>> confusion{};
  /// The worst few, the worst first.
  std::vector<Mistake> mistakes{};
  /// For regression, over all targets.
  double mean_absolute_error = 0;
  SparseConfusion sparse_confusion{};

  /// The name of the Task.
  std::string task{};
  /// Its metrics, other than the two above.
  std::map<std::string, double> other_metrics{};
  /// Figures for each class, such as "iou". NaN where there is none.
  std::map<std::string, std::vector<double>> per_class{};
  /// For a task with cells, a few samples of each kind, the worst first.
  std::vector<Case> worst{};
  std::vector<Case> typical{};

  /// The "loss", or any metric of the task.
  double metric(const std::string& name) const;
};

/// Runs a built model in inference mode over all of `dataset`. A single output is the logit or value of class 1.
Evaluation evaluate(Layer& network, const Dataset& dataset, const Normalization& normalization,
                    const LossOptions& loss = CrossEntropy{}, ConfusionForm form = ConfusionForm::Dense);

/// The same on `data.test`, for `data.task`. `tile` is as in `[predict]`.
Evaluation evaluate(Layer& network, const Data& data, const LossOptions& loss,
                    ConfusionForm form = ConfusionForm::Dense, int64_t tile = 0);

/// Up to `most` of the cells off the diagonal that are not zero, the largest first.
std::vector<Confusion> commonest_confusions(const Evaluation& scores, size_t most);

}  // namespace tarn
