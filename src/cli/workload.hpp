#pragma once

#include <optional>

#include "cli/commands.hpp"

namespace tarn::cli {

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
  int64_t batch_size() const { return batch_size_; }
  /// Gives the step random data, without which it must not run.
  void fill();

 private:
  int64_t batch_size_;
  int64_t outputs_;
  Tensor input_;
  std::optional<Training> training_;
  std::optional<Step> passes_;
};

}  // namespace tarn::cli
