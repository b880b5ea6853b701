#pragma once

#include <memory>
#include <string>

#include "tarn/task.hpp"
#include "tarn/trainer.hpp"
#include "tensor/stopwatch.hpp"

namespace spdlog {
class logger;
}

namespace tarn {

/// Reports a run: as a bar on a terminal, as plain lines elsewhere.
class Progress {
 public:
  Progress(const FitOptions& options, std::vector<Metric> metrics);
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress();

  void log(const std::string& message);
  /// Starts the clock when this share of the run is `done`.
  void start(double done);
  void count(int64_t samples) { samples_ += samples; }
  /// With the recent mean loss.
  void show(int64_t epoch, double done, double loss);
  void finish_epoch(const EpochMetrics& metrics);

 private:
  void clear_bar();
  std::string epoch_name(int64_t epoch) const;

  /// Not in spdlog's registry, which belongs to the host program. Null if the run is silent.
  std::unique_ptr<spdlog::logger> logger_;
  std::ostream& console_;
  /// 0 if the clock decides.
  int64_t epochs_;
  std::vector<Metric> metrics_;
  double done_at_start_ = 0;
  int64_t samples_ = 0;
  bool on_terminal_;
  size_t bar_width_ = 0;
  Stopwatch since_start_;
  Stopwatch since_shown_;
};

}  // namespace tarn
