#pragma once

#include <limits>

#include "train/evaluator.hpp"
#include "train/progress.hpp"
#include "train/run_folder.hpp"
#include "train/sampler.hpp"
#include "train/updater.hpp"

namespace tarn {

class Prefetcher;

/// Follows which epoch of a run is the best so far.
class BestEpoch {
 public:
  BestEpoch() = default;
  BestEpoch(const std::vector<EpochMetrics>& history, const FitOptions& options);

  void add(const EpochMetrics& metrics, const FitOptions& options);
  /// From 1; 0 if no epoch was tested.
  int64_t number() const { return number_; }

 private:
  int64_t number_ = 0;
  double score_ = std::numeric_limits<double>::infinity();
};

/// One call of `Trainer::fit`, on one of its processes.
class Run {
 public:
  /// Checks all that it can, and changes nothing yet. `options.processes` must be set.
  Run(const TrainingMethod& method, const Loss& loss, const Data& data, const FitOptions& options);

  std::vector<EpochMetrics> train();

 private:
  FlatSettings describe() const;
  FlatSettings default_settings() const;
  ModelInfo model_info() const;
  RunTensors tensors() { return {network_, optimizer_.get(), average_, updater_.own_state()}; }
  /// Returns the first optimizer's.
  double set_learning_rates();
  void begin();
  void resume(RunFolder& folder);
  int64_t kept() const { return options_.keep_best ? best_.number() : std::ssize(state_.history); }
  /// Whether the run has as many epochs as its time allows.
  bool fills_time() const { return options_.minutes > 0 && updater_.learns_weights(); }
  bool is_finished() const;
  double seconds_spent() const;
  /// The share of the run that is over, as the first process last told it.
  double share_done() const;
  RunPosition position() const;
  void train_epoch(Prefetcher& batches);
  /// Also brings `agreed_seconds_` up to date.
  bool any_process_stops();
  void finish_epoch();
  void save_epoch(bool is_kept);
  void calibrate(std::optional<Evaluation>& scores);
  void finish();
  void save_results(RunFolder& folder);

  void check_weights() const;
  void save_checkpoint();
  void save_model_file(RunFolder& folder);

  const TrainingMethod& method_;
  Layer& network_;
  const Loss& loss_;
  const Data& data_;
  const FitOptions& options_;
  ProcessGroup& processes_;
  Job job_;
  Batcher batcher_;
  Sampler sampler_;
  /// Null with a step of the program's own.
  std::unique_ptr<Optimizer> optimizer_;
  std::vector<Optimizer*> scheduled_;
  Updater updater_;
  WeightAverage average_;
  std::optional<Evaluator> evaluator_;
  int64_t epoch_steps_;
  int64_t planned_steps_;
  /// With a limit on the time, it is known only once that has run out.
  int64_t last_step_;
  FlatSettings settings_;
  /// Only on the first process.
  std::optional<RunFolder> folder_;
  Progress progress_;
  RunState state_;
  BestEpoch best_;
  /// Since `state_.epoch_seconds` was last brought up to date.
  Stopwatch stopwatch_;
  /// Of the epochs in the history.
  double earlier_seconds_ = 0;
  double agreed_seconds_ = 0;
  Stopwatch since_saved_;
  double saving_seconds_ = 0;
  bool has_recorded_data_ = false;
};

}  // namespace tarn
