#pragma once

#include "train/evaluator.hpp"
#include "train/progress.hpp"
#include "train/run_folder.hpp"
#include "train/sampler.hpp"
#include "train/updater.hpp"

namespace tarn {

class Prefetcher;

/// One call of `Trainer::fit`, on one of its processes.
class Run {
 public:
  /// Checks all that it can, and changes nothing yet. `options.processes` must be set.
  Run(Network& network, const OptimizerOptions& optimizer, const Loss& loss, const Data& data,
      const FitOptions& options);

  std::vector<EpochMetrics> train();

 private:
  FlatSettings describe(const OptimizerOptions& optimizer) const;
  void begin();
  void check_same_run(const FlatSettings& saved, const std::string& source);
  bool is_finished() const;
  void train_epoch(Prefetcher& batches);
  bool any_process_stops() const;
  void finish_epoch();
  void finish();

  void check_weights() const;
  void save_checkpoint();
  void save_model_file() const;

  Network& network_;
  const Loss& loss_;
  const Data& data_;
  const FitOptions& options_;
  ProcessGroup& processes_;
  Batcher batcher_;
  Sampler sampler_;
  Optimizer optimizer_;
  Updater updater_;
  std::optional<Evaluator> evaluator_;
  int64_t epoch_steps_;
  int64_t last_step_;
  FlatSettings settings_;
  /// Only on the first process.
  std::optional<RunFolder> folder_;
  Progress progress_;
  RunState state_;
  /// Since `state_.epoch_seconds` was last brought up to date.
  Stopwatch stopwatch_;
};

}  // namespace tarn
