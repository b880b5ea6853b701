#pragma once

#include <filesystem>
#include <functional>
#include <iosfwd>
#include <map>
#include <optional>
#include <vector>

#include "tarn/augmentation.hpp"
#include "tarn/data.hpp"
#include "tarn/evaluation.hpp"
#include "tarn/loss.hpp"
#include "tarn/optimizer.hpp"
#include "tarn/processes.hpp"
#include "tarn/schedule.hpp"

namespace tarn {

struct TrainingMethod;

struct EpochMetrics {
  /// From 1.
  int64_t epoch = 0;
  double train_loss = 0;
  /// Empty without a test set. In a history, only the epoch whose weights are kept has its confusion matrix.
  std::optional<Evaluation> test{};
  /// The time that the epoch's training and test took.
  double seconds = 0;
};

struct StepMetrics {
  /// Both from 1.
  int64_t step = 0;
  int64_t epoch = 0;
  double loss = 0;
  /// The first optimizer's.
  double learning_rate = 0;
  /// All that a step of your own returned, by name.
  std::map<std::string, double> figures{};
};

/// What to do if the output folder holds a run.
enum class ExistingRun : uint8_t {
  Refuse,
  /// Continue from its checkpoint. In an empty folder, start from the beginning.
  Resume,
  /// Replace it once the new run has saved a model.
  Overwrite,
};

/// The `[train]` table, and what else a run needs.
struct FitOptions {
  int64_t epochs = 1;
  /// The total over all processes.
  int64_t batch_size = 64;
  /// Stop after this many steps; 0 means no limit.
  int64_t max_steps = 0;
  bool shuffle = true;
  double clip_grad_norm = 0;
  double clip_grad_value = 0;
  /// Names for `Layer::freeze`. The layers stay frozen afterwards.
  std::vector<std::string> freeze{};
  /// Stop after this many epochs without a gain; 0 means never.
  int64_t patience = 0;
  /// Whether the network ends with the weights of its best epoch.
  bool keep_best = false;
  /// A gain is a change of more than `min_delta` in "test_loss", or in "test_" and a metric of the task.
  std::string monitor = "test_loss";
  double min_delta = 0;
  /// Steps between checkpoints, beside the one after each epoch; 0 means no others.
  int64_t checkpoint_every = 0;
  /// Whether batch norm takes its statistics over all processes.
  bool sync_batch_norm = true;

  Schedule schedule{};
  Augmentation augment{};
  /// Fixes the order and augmentation of the samples, and the weights and dropout of a network that is not yet built.
  uint64_t seed = 0;
  /// The folder for the model, the checkpoint, the metrics and the report. If empty, nothing is written.
  std::filesystem::path out{};
  ExistingRun existing = ExistingRun::Refuse;
  /// Whether to show progress on standard error.
  bool verbose = true;
  std::function<void(const EpochMetrics&)> on_epoch{};
  /// Asked after each step. Once it is true on any process, `fit` saves a checkpoint and throws Interrupted.
  std::function<bool()> should_stop{};
  /// By default `launched_processes()`. Only process 0 writes and logs.
  std::shared_ptr<ProcessGroup> processes{};

  /// Fits the whole schedule into this time, in place of `epochs`. 0 means no limit.
  double minutes = 0;
  /// The decay of an average of the weights, which is what is tested and kept. 0 means no average.
  double ema = 0;
  /// The batches whose gradients make one step.
  int64_t accumulate = 1;
  /// Takes the progress in place of standard error: as a bar if a carriage return redraws its line, otherwise as lines.
  std::ostream* console = nullptr;
  bool console_redraws = false;
  /// Called after each step, for which the host then waits.
  std::function<void(const StepMetrics&)> on_step{};
  /// The table `[predict]`. The model is tested with it, and keeps it as its default.
  Setting predict{};
  /// The text for the folder's config.toml, if it is to have one.
  std::string config_text{};

  void declare(Schema& schema);
};

/// The `seed`, `[train]`, `[schedule]` and `[augment]` of a configuration.
FitOptions read_fit_options(const Setting& config);

/// The epoch, from 1, whose weights a run with this history ends with.
int64_t kept_epoch(const std::vector<EpochMetrics>& history, const FitOptions& options);

/// Thrown when `FitOptions::should_stop` ends a run.
class Interrupted : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Thrown when the loss or a weight stops being finite. The files saved last are left as they are.
class Diverged : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// The mean loss of a batch. That has the normalised "input", and the task's targets or else the data's.
using BatchLoss = std::function<Tensor(const NamedTensors& batch)>;
/// One update on such a batch. It returns means over the batch, of which the first is the loss.
using BatchStep = std::function<NamedTensors(const NamedTensors& batch)>;

/// Trains a model, building it first if need be.
///
/// A loss or a step of your own is recorded, as for a Step, and checkpoints hold every tensor that it changes. Unless
/// `Data::task` names a task, that is "raw": the targets are as the data has them, and there are no metrics.
class Trainer {
 public:
  /// With a loss of the model's output and the target.
  Trainer(Layer& model, Device device, OptimizerOptions optimizer, LossOptions loss = CrossEntropy{});
  /// With a loss that runs the model itself.
  Trainer(Layer& model, Device device, OptimizerOptions optimizer, BatchLoss loss);
  /// With a whole step. The schedule sets the rates of these optimizers, and `model` is what is saved.
  Trainer(Layer& model, Device device, std::vector<Optimizer*> optimizers, BatchStep step);

  /// Trains, and returns each epoch's metrics. An optimizer from options starts afresh, unless the run resumes.
  std::vector<EpochMetrics> fit(const Data& data, const FitOptions& options = {});

 private:
  std::shared_ptr<const TrainingMethod> method_;
};

}  // namespace tarn
