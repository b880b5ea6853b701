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
  Progress(bool verbose, int64_t epochs, int64_t total_steps);
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress();

  void log(const std::string& message);
  /// After `steps` steps and `samples` samples of the run, with the recent mean loss.
  void advance(int64_t epoch, int64_t steps, int64_t samples, double loss);
  void finish_epoch(const EpochMetrics& metrics);

 private:
  void clear_bar();

  /// Not in spdlog's registry, which belongs to the host program. Null if the run is silent.
  std::unique_ptr<spdlog::logger> logger_;
  int64_t epochs_;
  int64_t total_steps_;
  bool on_terminal_;
  bool bar_shown_ = false;
  Stopwatch since_start_;
  Stopwatch since_shown_;
};

}  // namespace tarn
