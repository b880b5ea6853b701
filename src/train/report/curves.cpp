// The charts of the loss and the task's first metric over the epochs, and the same numbers as a table.

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "train/report/parts.hpp"

namespace tarn::html {
namespace {

// The plotting area within a view of 440 by 270.
constexpr double kLeft = 56;
constexpr double kRight = 426;
constexpr double kTop = 22;
constexpr double kBottom = 228;
/// Past this many points, dots would hide the line.
constexpr size_t kMaxDots = 40;

struct Point {
  int64_t epoch;
  double value;
};

struct Series {
  /// "train" or "test": the legend, and the class that gives the colour.
  std::string_view name;
  std::vector<Point> points{};

  void add(int64_t epoch, double value) {
    if (std::isfinite(value)) points.push_back({epoch, value});
  }
};

struct Chart {
  Metric metric;
  /// The last one decides which epoch is the best.
  std::vector<Series> series;

  std::string text(double value) const { return metric.is_share ? percent(value) : rounded(value); }
};

/// 1, 2 or 5 times a power of ten, which divides `span` into at most six parts.
double round_step(double span) {
  const double unit = std::pow(10, std::floor(std::log10(span / 6)));
  for (const double factor : {1, 2, 5}) {
    if (factor * unit * 6 >= span) return factor * unit;
  }
  return 10 * unit;
}

/// Maps epochs and values to the view.
class Axes {
 public:
  Axes(const Chart& chart, int64_t first_epoch, int64_t last_epoch) : first_(first_epoch), last_(last_epoch) {
    for (const Series& series : chart.series) {
      for (const Point& point : series.points) {
        low_ = std::min(low_, point.value);
        high_ = std::max(high_, point.value);
      }
    }
    // A level line or a single epoch has no range of its own, so it is shown against zero.
    if (first_ == last_ || high_ - low_ <= 1e-3 * std::abs(high_)) {
      low_ = std::min(low_, 0.0);
      high_ = chart.metric.is_share || high_ == 0 ? 1 : std::max(high_, 0.0);
    }
    step_ = round_step(high_ - low_);
    low_ = std::floor(low_ / step_ + 1e-9) * step_;
    high_ = std::ceil(high_ / step_ - 1e-9) * step_;
  }

  double x(int64_t epoch) const {
    const double share =
        first_ == last_ ? 0.5 : static_cast<double>(epoch - first_) / static_cast<double>(last_ - first_);
    return std::lerp(kLeft + 8, kRight - 8, share);
  }
  double y(double value) const { return std::lerp(kBottom, kTop, (value - low_) / (high_ - low_)); }

  std::string grid(bool shares) const {
    std::string svg;
    for (int64_t tick = std::llround(low_ / step_); tick <= std::llround(high_ / step_); ++tick) {
      const double value = static_cast<double>(tick) * step_;
      svg += fmt::format(R"(<path class="grid" d="M{} {:.1f}H{}"/>)", kLeft, y(value), kRight);
      svg += fmt::format(R"(<text x="{}" y="{:.1f}" text-anchor="end">{:.5g}{}</text>)", kLeft - 6, y(value) + 4,
                         shares ? 100 * value : value, shares ? "%" : "");
    }
    const int64_t stride = std::llround(round_step(std::max(static_cast<double>(last_ - first_), 6.0)));
    for (int64_t epoch = first_; epoch <= last_; ++epoch) {
      const bool first_has_room = epoch == first_ && epoch % stride <= stride / 2;
      if (epoch % stride != 0 && !first_has_room) continue;
      svg += fmt::format(R"(<text x="{:.1f}" y="{}">{}</text>)", x(epoch), kBottom + 18, epoch);
    }
    return svg + fmt::format(R"(<text x="{}" y="{}">epoch</text>)", (kLeft + kRight) / 2, kBottom + 36);
  }

 private:
  int64_t first_;
  int64_t last_;
  double low_ = HUGE_VAL;
  double high_ = -HUGE_VAL;
  double step_ = 1;
};

std::string line_of(const Series& series, const Chart& chart, const Axes& axes) {
  std::string corners;
  std::string dots;
  for (const auto& [epoch, value] : series.points) {
    corners += fmt::format("{:.1f},{:.1f} ", axes.x(epoch), axes.y(value));
    if (series.points.size() > kMaxDots) continue;
    dots += fmt::format(R"(<circle cx="{:.1f}" cy="{:.1f}" r="3"><title>epoch {}: {}</title></circle>)", axes.x(epoch),
                        axes.y(value), epoch, chart.text(value));
  }
  return fmt::format(R"(<g class="{}"><polyline points="{}"/>{}</g>)", series.name, corners, dots);
}

std::string figure_of(Chart chart, const Report& report) {
  std::erase_if(chart.series, [](const Series& series) { return series.points.empty(); });
  if (chart.series.empty()) return {};
  const Axes axes(chart, report.history.front().epoch, report.history.back().epoch);
  std::string svg = axes.grid(chart.metric.is_share);
  if (report.kept_epoch != report.history.back().epoch) {
    svg += fmt::format(R"(<path class="kept" d="M{0:.1f} {1}V{2}"/><text x="{0:.1f}" y="{3}">kept</text>)",
                       axes.x(report.kept_epoch), kTop - 4, kBottom, kTop - 9);
  }
  std::string legend;
  for (const Series& series : chart.series) {
    svg += line_of(series, chart, axes);
    legend += fmt::format(R"(<span class="key {0}">{0}</span>)", series.name);
  }
  if (const std::vector<Point>& points = chart.series.back().points; points.size() > 1) {
    const Point best = chart.metric.more_is_better() ? std::ranges::max(points, {}, &Point::value)
                                                     : std::ranges::min(points, {}, &Point::value);
    svg +=
        fmt::format(R"(<circle class="best" cx="{:.1f}" cy="{:.1f}" r="7"/>)", axes.x(best.epoch), axes.y(best.value));
    legend += fmt::format(R"(<span class="key ring">best: {} at epoch {}</span>)", chart.text(best.value), best.epoch);
  }
  return fmt::format(R"(<figure class="card chart"><h3>{0}</h3><svg viewBox="0 0 440 270" role="img" )"
                     R"(aria-label="{0} by epoch">{1}</svg><figcaption>{2}</figcaption></figure>)"
                     "\n",
                     escaped(capitalized(chart.metric.title)), svg, legend);
}

std::string epoch_table(const Report& report, const Metric* metric) {
  std::string table = "<tr><th>Epoch<th>Train loss";
  if (report.history.back().test)
    table += "<th>Test loss" + (metric != nullptr ? "<th>Test " + escaped(metric->title) : "");
  table += "<th>Seconds\n";
  for (const EpochMetrics& metrics : report.history) {
    table += fmt::format("<tr{}><td>{}<td>{}", metrics.epoch == report.kept_epoch ? R"( class="strong")" : "",
                         metrics.epoch, rounded(metrics.train_loss));
    if (const auto& test = metrics.test) {
      table += "<td>" + rounded(test->loss);
      if (metric != nullptr) table += "<td>" + (metric->is_share ? percent : rounded)(test->metric(metric->name));
    }
    table += fmt::format("<td>{:.2f}\n", metrics.seconds);
  }
  return fmt::format(R"(<details><summary>The numbers of each epoch</summary><div class="card scroll"><table>{})"
                     "</table></div></details>\n",
                     table);
}

}  // namespace

std::string curves_section(const Report& report, const std::vector<Metric>& metrics) {
  const Metric* const metric = metrics.empty() ? nullptr : &metrics.front();
  Series train_loss{"train"};
  Series test_loss{"test"};
  Series score{"test"};
  for (const auto& [epoch, loss, test, seconds] : report.history) {
    train_loss.add(epoch, loss);
    if (test) test_loss.add(epoch, test->loss);
    if (test && metric != nullptr) score.add(epoch, test->metric(metric->name));
  }
  std::string figures = figure_of({{"loss", "loss"}, {train_loss, test_loss}}, report);
  if (metric != nullptr) figures += figure_of({*metric, {score}}, report);
  return fmt::format(R"(<h2>Training</h2><div class="pair">{}</div>{})", figures, epoch_table(report, metric));
}

}  // namespace tarn::html
