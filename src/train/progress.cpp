#include "train/progress.hpp"

#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>
#include <unistd.h>

#include <cmath>

#include "config/files.hpp"

namespace tarn {
namespace {

constexpr int kBarWidth = 16;

std::string clock_time(double seconds) {
  const auto whole = std::lround(seconds);
  return fmt::format("{}:{:02}", whole / 60, whole % 60);
}

}  // namespace

Progress::Progress(bool verbose, int64_t epochs, bool regression)
    : epochs_(epochs), regression_(regression), on_terminal_(isatty(STDERR_FILENO) != 0) {
  if (!verbose) return;
  logger_ = std::make_unique<spdlog::logger>("tarn", std::make_shared<spdlog::sinks::stderr_sink_mt>());
  logger_->set_pattern("%T %v");
}

Progress::~Progress() { clear_bar(); }

void Progress::clear_bar() {
  if (std::exchange(bar_shown_, false)) std::fputs("\r\033[K", stderr);
}

void Progress::log(const std::string& message) {
  const WriteSignalGuard guard;
  clear_bar();
  if (logger_) logger_->info(message);
}

void Progress::start(int64_t first_step, int64_t last_step) {
  first_step_ = first_step;
  last_step_ = last_step;
  since_start_ = since_shown_ = {};
}

void Progress::show(int64_t epoch, int64_t step, double loss) {
  if (!logger_ || since_shown_.seconds() < (on_terminal_ ? 0.1 : 5)) return;
  since_shown_ = {};
  const double done = static_cast<double>(step) / static_cast<double>(last_step_);
  const double elapsed = since_start_.seconds();
  const double left = elapsed * static_cast<double>(last_step_ - step) / static_cast<double>(step - first_step_);
  const std::string state = fmt::format("{:3.0f}%  loss {:.4f}  {:.0f} samples/s  {} left", 100 * done, loss,
                                        static_cast<double>(samples_) / elapsed, clock_time(left));
  if (!on_terminal_) {
    log(fmt::format("epoch {}/{} {}", epoch, epochs_, state));
    return;
  }
  const std::string bar(static_cast<size_t>(done * kBarWidth), '#');
  std::fputs(fmt::format("\repoch {}/{} [{:.<{}}] {}\033[K", epoch, epochs_, bar, kBarWidth, state).c_str(), stderr);
  bar_shown_ = true;
}

void Progress::finish_epoch(const EpochMetrics& metrics) {
  std::string scores;
  if (const auto& test = metrics.test) {
    scores = fmt::format(", test loss {:.4f}, ", test->loss) +
             (regression_ ? fmt::format("mean absolute error {:.4g}", test->mean_absolute_error)
                          : fmt::format("accuracy {:.2f}%", 100 * test->accuracy));
  }
  log(fmt::format("epoch {}/{}: train loss {:.4f}{}, {:.1f} s", metrics.epoch, epochs_, metrics.train_loss, scores,
                  metrics.seconds));
  since_shown_ = {};
}

}  // namespace tarn
