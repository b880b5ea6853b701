#include "train/progress.hpp"

#include <spdlog/details/os.h>
#include <spdlog/logger.h>
#include <spdlog/sinks/sink.h>

#include <cmath>
#include <iostream>

#include "system/process.hpp"

namespace tarn {
namespace {

constexpr int kBarWidth = 16;

std::string clock_time(double seconds) {
  const auto whole = std::lround(seconds);
  return fmt::format("{}:{:02}", whole / 60, whole % 60);
}

/// Writes each message after its time. spdlog's own sinks link all its patterns, for which the slim program has no
/// room.
class TimedLines : public spdlog::sinks::sink {
 public:
  explicit TimedLines(std::ostream& stream) : stream_(stream) {}

  void log(const spdlog::details::log_msg& message) override {
    const std::tm time = spdlog::details::os::localtime(spdlog::log_clock::to_time_t(message.time));
    stream_ << fmt::format("{:02}:{:02}:{:02} {}\n", time.tm_hour, time.tm_min, time.tm_sec, message.payload)
            << std::flush;
  }
  void flush() override {}
  void set_pattern(const std::string& /*pattern*/) override {}
  void set_formatter(std::unique_ptr<spdlog::formatter> /*formatter*/) override {}

 private:
  std::ostream& stream_;
};

}  // namespace

Progress::Progress(const FitOptions& options, std::vector<Metric> metrics)
    : console_(options.console != nullptr ? *options.console : std::cerr),
      epochs_(options.minutes > 0 ? 0 : options.epochs),
      metrics_(std::move(metrics)),
      on_terminal_(options.console != nullptr ? options.console_redraws : stderr_is_terminal()) {
  if (!options.verbose || options.processes->rank() > 0) return;
  logger_ = std::make_unique<spdlog::logger>("tarn", std::make_shared<TimedLines>(console_));
}

Progress::~Progress() { clear_bar(); }

// Notebooks know no code that erases a line.
void Progress::clear_bar() {
  if (bar_width_ > 0) console_ << fmt::format("\r{:{}}\r", "", std::exchange(bar_width_, 0)) << std::flush;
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
  const std::string line = fmt::format("{} [{:.<{}}] {}", epoch_name(epoch), bar, kBarWidth, state);
  bar_width_ = std::max(bar_width_, line.size());
  console_ << fmt::format("\r{:{}}", line, bar_width_) << std::flush;
}

void Progress::finish_epoch(const EpochMetrics& metrics) {
  std::string scores;
  if (const auto& test = metrics.test) {
    scores = fmt::format(", test loss {:.4f}", test->loss);
    for (const Metric& metric : metrics_) {
      if (const double value = test->metric(metric.name); !std::isnan(value))
        scores += fmt::format(", {} {}", metric.title, metric.text(value));
    }
  }
  log(fmt::format("{}: train loss {:.4f}{}, {:.1f} s", epoch_name(metrics.epoch), metrics.train_loss, scores,
                  metrics.seconds));
  since_shown_ = {};
}

}  // namespace tarn
