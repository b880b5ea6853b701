#pragma once

#include <optional>

#include "cli/commands.hpp"
#include "tarn/tarn.hpp"

namespace tarn::cli {

/// The configured network, built on the configured device.
struct Model {
  explicit Model(const Setting& settings);

  Pretrained pretrained;
  /// Read only if the model has sizes that follow from it.
  std::optional<Data> data;
  Setting config;
  Network network;
  Device device;
  /// What `pretrained` gave the network.
  std::string loaded;
};

/// The step that `tarn train` would run for a model, with all that it needs.
struct Training {
  explicit Training(Model& model);

  FitOptions options;
  Loss loss;
  Optimizer optimizer;
  TrainingStep step;
};

/// A step of training or inference, to look at or to time.
class Workload {
 public:
  Workload(Model& model, bool inference);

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

/// Prints the loss and the task's metrics on the test data.
void print_scores(const Evaluation& scores);

}  // namespace tarn::cli
