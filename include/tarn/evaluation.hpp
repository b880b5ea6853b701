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

/// How many samples of one class were taken for one class.
struct Confusion {
  int64_t label = 0;
  int64_t prediction = 0;
  int64_t count = 0;

  bool operator==(const Confusion&) const = default;
};

struct ConfusionMatrix {
  int64_t count(int64_t label, int64_t prediction) const;

  /// 0 unless each sample has one class.
  int64_t classes = 0;
  /// Those that are not zero, by label and then by prediction.
  std::vector<Confusion> entries{};
};

/// A sample, and its own score.
struct Case {
  int64_t index = 0;
  double score = 0;
};

/// What comes of taking all that reaches a score as found.
struct CurvePoint {
  double f1() const { return recall > 0 ? 2 * precision * recall / (precision + recall) : 0; }

  double threshold = 0;
  double precision = 0;
  double recall = 0;
};

struct Curve {
  /// None for all classes together.
  std::optional<int64_t> label{};
  /// The highest threshold first.
  std::vector<CurvePoint> points{};
};

/// How a model does on a data set.
struct Evaluation {
  double loss = 0;
  /// From 0 to 1.
  double accuracy = 0;
  ConfusionMatrix confusion{};
  /// The worst few, the worst first.
  std::vector<Mistake> mistakes{};
  /// For regression, over all targets.
  double mean_absolute_error = 0;

  /// The name of the Task.
  std::string task{};
  /// Its metrics, other than the two above.
  std::map<std::string, double> other_metrics{};
  /// Figures for each class, such as "iou". NaN where there is none.
  std::map<std::string, std::vector<double>> per_class{};
  /// A name for each class of the model, or else its number.
  std::vector<std::string> class_names{};
  /// A few samples of each kind for the report, the worst first.
  std::vector<Case> worst{};
  std::vector<Case> typical{};
  /// For the epoch whose weights are kept, what `Task::calibrate` gave.
  Setting calibration{};
  /// What the score of a case is, unless it is the task's first metric.
  std::string case_title{};
  /// For a task whose findings have scores. That of all classes comes first.
  std::vector<Curve> curves{};
  /// At the model's own threshold, if it has one.
  std::optional<CurvePoint> decision{};

  /// The "loss", or any metric of the task.
  double metric(const std::string& name) const;
  void set_metric(const std::string& name, double value);
  /// As `tarn eval --json` prints it.
  std::string json() const;
};

/// Runs a built model in inference mode over all of `dataset`. A single output is the logit or value of class 1.
Evaluation evaluate(Layer& network, const Dataset& dataset, const Normalization& normalization,
                    const LossOptions& loss = CrossEntropy{});

/// The same on `data.test`, for `data.task`. Of `info`, it reads `[predict]` and the calibration.
Evaluation evaluate(Layer& network, const Data& data, const LossOptions& loss, const ModelInfo& info = {});

/// Up to `most` of the entries off the diagonal, the largest first.
std::vector<Confusion> commonest_confusions(const Evaluation& scores, size_t most);

}  // namespace tarn
