#pragma once

#include <optional>

#include "cli/commands.hpp"

namespace tarn::cli {

/// The configuration, where a trained model may stand for the first file.
Setting config_or_model(const Arguments& arguments);

/// The step that `tarn train` would run for a model, with all that it needs.
struct Training {
  explicit Training(const Learner& model);

  FitOptions options;
  Loss loss;
  Optimizer optimizer;
  TrainingStep step;
};

/// A step of training or inference, to look at or to time.
class Workload {
 public:
  Workload(const Learner& model, bool inference);

  Step& step() { return training_ ? training_->step.plan() : *passes_; }
  int64_t batch_size() const { return input_.shape().batch(); }
  /// Gives the step random data, without which it must not run.
  void fill();

 private:
  Network& network_;
  Tensor input_;
  std::optional<Training> training_;
  std::optional<Step> passes_;
};

}  // namespace tarn::cli
