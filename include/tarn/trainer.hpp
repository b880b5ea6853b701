#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <vector>

#include "tarn/data.hpp"
#include "tarn/loss.hpp"
#include "tarn/optimizer.hpp"
#include "tarn/schedule.hpp"
#include "tarn/step.hpp"

namespace tarn {

/// The `[augment]` table: random changes to training samples, before normalisation. Cells left empty become zero.
struct Augmentation {
  bool flip = false;
  int64_t shift = 0;
  int64_t cutout = 0;

  void declare(Schema& schema);
};

/// One update (forward, loss, backward, optimizer) recorded for one batch size. The Trainer runs this very plan.
class TrainingStep {
 public:
  /// `model` must be built. `input` is the shape of a batch.
  TrainingStep(Layer& model, const Loss& loss, Optimizer& optimizer, const Shape& input);

  /// The batch to fill before `run`: `[N, values]`, with each sample channels first.
  const Tensor& input() const { return input_; }
  /// Its int32 classes `[N]`, or for the other losses a tensor like the output.
  const Tensor& target() const { return target_; }
  /// The loss of the last run.
  const Tensor& loss() const { return step_.outputs().front(); }

  void run() { step_.run(); }
  Step& plan() { return step_; }

 private:
  Tensor input_;
  Tensor target_;
  Step step_;
};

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

struct EpochMetrics {
  /// From 1.
  int64_t epoch = 0;
  double train_loss = 0;
  /// Empty without a test set.
  std::optional<Evaluation> test;
  /// The time that the epoch's training and test took.
  double seconds = 0;
};

/// The `[train]` table, and what else a run needs.
struct FitOptions {
  int64_t epochs = 1;
  int64_t batch_size = 64;
  /// Stop after this many steps; 0 means no limit.
  int64_t max_steps = 0;
  bool shuffle = true;
  double clip_grad_norm = 0;
  double clip_grad_value = 0;

  Schedule schedule{};
  Augmentation augmentation{};
  /// Fixes the order and augmentation of the samples, and the weights and dropout of a network that is not yet built.
  uint64_t seed = 0;
  /// The folder for `model.safetensors` and `metrics.jsonl`. If empty, nothing is written.
  std::filesystem::path out{};
  /// Configuration to keep in the model file.
  Setting config{};
  /// Whether to show progress on standard error.
  bool verbose = true;
  std::function<void(const EpochMetrics&)> on_epoch{};

  void declare(Schema& schema);
};

/// The `seed`, `[train]`, `[schedule]` and `[augment]` of a configuration.
FitOptions read_fit_options(const Setting& config);

/// Thrown when the loss or a weight stops being finite. The model saved last is left as it is.
class Diverged : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Trains a network, building it first if need be.
class Trainer {
 public:
  Trainer(Network& network, Device device, OptimizerOptions optimizer, LossOptions loss = CrossEntropy{});

  /// Trains with a fresh optimizer state, and returns each epoch's metrics.
  std::vector<EpochMetrics> fit(const Data& data, const FitOptions& options = {});

 private:
  Network& network_;
  Device device_;
  OptimizerOptions optimizer_;
  LossOptions loss_;
};

}  // namespace tarn
