// Precision against recall, and what each threshold would give.

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "data/pairs/masks.hpp"
#include "tensor/numbers.hpp"
#include "train/report/parts.hpp"

namespace tarn::html {
namespace {

// Within a view of 440 by 270.
double x_of(double recall) { return std::lerp(56, 420, recall); }
double y_of(double precision) { return std::lerp(228, 14, precision); }

std::string curve_card(const Job& job, const Evaluation& scores) {
  std::string svg =
      R"x(<text x="238" y="264">recall</text><text transform="translate(13 121) rotate(-90)">precision</text>)x";
  for (int tick = 0; tick <= 100; tick += 25) {
    svg += fmt::format(R"(<path class="grid" d="M56 {1}H420M{0} 14V228"/><text x="{0}" y="246">{2}%</text>)"
                       R"(<text x="52" y="{1}" dy="4" text-anchor="end">{2}%</text>)",
                       x_of(tick / 100.0), y_of(tick / 100.0), tick);
  }
  const std::vector<uint32_t> colors = class_colors({}, std::ssize(scores.curves));
  std::string legend;
  std::string lines;
  for (auto color = colors.begin(); const auto& [label, points] : scores.curves) {
    const uint32_t own = label && !job.classes.colors.empty() ? job.classes.colors[to_size(*label)] : *color;
    ++color;
    const std::string style = label ? fmt::format("color:#{:06x}", own) : "color:var(--ink)";
    std::string corners;
    for (const CurvePoint& point : points)
      corners += fmt::format("{:.1f},{:.1f} ", x_of(point.recall), y_of(point.precision));
    lines.insert(0, fmt::format(R"(<polyline style="{}" points="{}"/>)", style, corners));
    if (scores.curves.size() > 1)
      legend += fmt::format(R"(<span class="key" style="{}"><span class="note">{}</span></span>)", style,
                            label ? escaped(job.classes.name(*label)) : "all classes");
  }
  if (const auto& now = scores.decision; now && !std::isnan(now->precision)) {
    lines +=
        fmt::format(R"(<circle class="best" cx="{:.1f}" cy="{:.1f}" r="7"/>)", x_of(now->recall), y_of(now->precision));
    legend += fmt::format(R"(<span class="key ring">at the threshold {}</span>)", rounded(now->threshold));
  }
  return fmt::format(R"(<figure class="card chart"><h3>Precision and recall</h3><svg viewBox="0 0 440 270" role="img" )"
                     R"(aria-label="Precision by recall">{}{}</svg><figcaption>{}</figcaption></figure>)",
                     svg, lines, legend);
}

std::string thresholds_card(const Job& job, const Evaluation& scores) {
  const std::vector<CurvePoint>& curve = scores.curves.front().points;
  std::map<double, CurvePoint, std::greater<>> shown;
  for (const double recall : {0.25, 0.5, 0.7, 0.8, 0.9, 0.95, 0.99}) {
    const auto first = std::ranges::lower_bound(curve, std::min(recall, curve.back().recall), {}, &CurvePoint::recall);
    shown[first->threshold] = *first;
  }
  if (scores.decision) shown[scores.decision->threshold] = *scores.decision;
  std::string rows;
  for (const auto& [threshold, point] : shown) {
    rows += fmt::format("<tr{}><td>{}<td>{}<td>{}<td>{}\n",
                        scores.decision && threshold == scores.decision->threshold ? R"( class="strong")" : "",
                        rounded(threshold), percent(point.precision), percent(point.recall), percent(point.f1()));
  }
  const bool is_binary = scores.confusion.classes == 2;
  return fmt::format(
      R"(<figure class="card"><h3>Thresholds{}</h3><table><tr><th>Least score<th>Precision<th>Recall<th>F1{}</table>)"
      "<figcaption>Precision is the share of the findings that are right, and recall the share of all that is found. "
      "{}</figcaption></figure>\n",
      is_binary ? " for " + escaped(job.classes.name(1)) : "", rows,
      scores.decision ? "The row in bold is the model's own. <code>--set predict.min_score=N</code> takes another."
                      : "Here, a class is found if it is the likeliest and reaches the score.");
}

}  // namespace

std::string decision_section(const Job& job, const Evaluation& scores) {
  if (scores.curves.empty() || scores.curves.front().points.empty()) return {};
  return fmt::format(R"(<h2>Choosing a threshold</h2><div class="pair">{}{}</div>)", curve_card(job, scores),
                     thresholds_card(job, scores));
}

}  // namespace tarn::html
