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

Progress::Progress(bool verbose, int64_t epochs, std::vector<Metric> metrics)
    : epochs_(epochs), metrics_(std::move(metrics)), on_terminal_(isatty(STDERR_FILENO) != 0) {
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

std::string Progress::epoch_name(int64_t epoch) const {
  return fmt::format("epoch {}{}", epoch, epochs_ > 0 ? fmt::format("/{}", epochs_) : "");
}

void Progress::start(double done) {
  done_at_start_ = done;
  since_start_ = since_shown_ = {};
}

void Progress::show(int64_t epoch, double done, double loss) {
  if (!logger_ || since_shown_.seconds() < (on_terminal_ ? 0.1 : 5)) return;
  since_shown_ = {};
  const double elapsed = since_start_.seconds();
  const double left = elapsed * (1 - done) / std::max(done - done_at_start_, 1e-9);
  const std::string state = fmt::format("{:3.0f}%  loss {:.4f}  {:.0f} samples/s  {} left", 100 * done, loss,
                                        static_cast<double>(samples_) / elapsed, clock_time(left));
  if (!on_terminal_) {
    log(fmt::format("{} {}", epoch_name(epoch), state));
    return;
  }
  const std::string bar(static_cast<size_t>(done * kBarWidth), '#');
  std::fputs(fmt::format("\r{} [{:.<{}}] {}\033[K", epoch_name(epoch), bar, kBarWidth, state).c_str(), stderr);
  bar_shown_ = true;
}

void Progress::finish_epoch(const EpochMetrics& metrics) {
  std::string scores;
  if (const auto& test = metrics.test) {
    scores = fmt::format(", test loss {:.4f}", test->loss);
    for (const Metric& metric : metrics_) scores += fmt::format(", {} {}", metric.title, metric_text(metric, *test));
  }
  log(fmt::format("{}: train loss {:.4f}{}, {:.1f} s", epoch_name(metrics.epoch), metrics.train_loss, scores,
                  metrics.seconds));
  since_shown_ = {};
}

}  // namespace tarn
