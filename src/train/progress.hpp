#pragma once

#include <memory>
#include <string>

#include "tarn/trainer.hpp"
#include "tensor/stopwatch.hpp"

namespace spdlog {
class logger;
}

namespace tarn {

/// Reports a run on standard error: as a bar on a terminal, as plain lines elsewhere.
class Progress {
 public:
  Progress(bool verbose, int64_t epochs, bool regression);
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress();

  void log(const std::string& message);
  /// Starts the clock for the steps from `first_step` up to `last_step`.
  void start(int64_t first_step, int64_t last_step);
  void count(int64_t samples) { samples_ += samples; }
  /// After `step` steps of the run, with the recent mean loss.
  void show(int64_t epoch, int64_t step, double loss);
  void finish_epoch(const EpochMetrics& metrics);

 private:
  void clear_bar();

  /// Not in spdlog's registry, which belongs to the host program. Null if the run is silent.
  std::unique_ptr<spdlog::logger> logger_;
  int64_t epochs_;
  bool regression_;
  int64_t first_step_ = 0;
  int64_t last_step_ = 1;
  int64_t samples_ = 0;
  bool on_terminal_;
  bool bar_shown_ = false;
  Stopwatch since_start_;
  Stopwatch since_shown_;
};

}  // namespace tarn
