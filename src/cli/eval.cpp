#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "cli/commands.hpp"
#include "cli/table.hpp"
#include "system/paths.hpp"

namespace tarn::cli {
namespace {

void print_confusion(const ConfusionMatrix& confusion, const std::vector<std::string>& names) {
  size_t name_width = 0;
  for (const std::string& name : names) name_width = std::max(name_width, name.size());
  int64_t largest = confusion.classes;
  for (const Confusion& entry : confusion.entries) largest = std::max(largest, entry.count);
  const size_t width = std::to_string(largest).size() + 1;
  fmt::print("\nrows: true class, columns: predicted class\n{:{}}", "", width + 1 + name_width);
  for (int64_t label = 0; label < confusion.classes; ++label) fmt::print("{:>{}}", label, width);
  for (int64_t label = 0; label < confusion.classes; ++label) {
    fmt::print("\n{:>{}} {:<{}}", label, width, spreadsheet_safe(names[static_cast<size_t>(label)]), name_width);
    for (int64_t taken = 0; taken < confusion.classes; ++taken)
      fmt::print("{:>{}}", confusion.count(label, taken), width);
  }
  fmt::print("\n");
}

void print_per_class(const Evaluation& scores) {
  if (scores.per_class.empty()) return;
  Rows rows{{"class"}};
  for (const auto& [name, figures] : scores.per_class) {
    rows.front().push_back(name);
    for (int64_t label = 0; label < std::ssize(figures); ++label) {
      if (label + 1 == std::ssize(rows)) rows.push_back({scores.class_names.at(static_cast<size_t>(label))});
      const double figure = figures[static_cast<size_t>(label)];
      rows[static_cast<size_t>(label + 1)].push_back(std::isnan(figure) ? "-" : fmt::format("{:.2f}%", 100 * figure));
    }
  }
  fmt::print("\n");
  print_table(rows, 1);
}

/// For more classes than a matrix can show.
void print_commonest_mistakes(const Evaluation& scores) {
  constexpr size_t kShown = 20;
  Rows rows{{"true class", "predicted class", "samples"}};
  for (const auto& [label, prediction, count] : commonest_confusions(scores, kShown)) {
    rows.push_back({scores.class_names.at(static_cast<size_t>(label)),
                    scores.class_names.at(static_cast<size_t>(prediction)), std::to_string(count)});
  }
  if (rows.size() == 1) return;
  fmt::print("\nthe commonest mistakes\n");
  print_table(rows, 2);
}

}  // namespace

void print_scores(const Evaluation& scores) {
  const std::vector<Metric> metrics = find_task(scores.task).metrics;
  // A loss or an error may be far below one, where a share is not.
  const bool is_share = !metrics.empty() && metrics.front().is_share;
  std::vector<std::pair<std::string, std::string>> lines{
      {"test loss", is_share ? fmt::format("{:.4f}", scores.loss) : fmt::format("{:.6g}", scores.loss)}};
  size_t width = lines.front().first.size();
  for (const Metric& metric : metrics) {
    if (std::isnan(scores.metric(metric.name))) continue;
    lines.emplace_back(
        metric.name == "accuracy" ? "test accuracy" : metric.title,
        metric.is_share ? metric.text(scores.metric(metric.name)) : fmt::format("{:.6g}", scores.metric(metric.name)));
    width = std::max(width, lines.back().first.size());
  }
  if (const auto& now = scores.decision; now && scores.calibration) {
    const Metric share{{}, {}, true};
    lines.emplace_back("threshold", fmt::format("{:.4g}, with a precision of {} and a recall of {}", now->threshold,
                                                std::isnan(now->precision) ? "-" : share.text(now->precision),
                                                share.text(now->recall)));
  }
  for (const auto& [name, value] : lines) fmt::print("{:<{}}  {}\n", name, width, value);
}

void eval(const Arguments& arguments) {
  constexpr int64_t kLargestMatrix = 30;
  std::vector<std::string> notes;
  const bool has_words = !arguments.configs.empty() && exists(arguments.model);
  const Setting config = has_words
                             ? test_settings(read_model_info(arguments.model), arguments.configs, arguments.overrides)
                             : arguments.config();
  const Evaluation scores = Learner(arguments.model, config).evaluate({}, &notes, arguments.out);
  if (const auto* path = config["data"]["test_path"].get_if<std::string>(); has_words && path != nullptr)
    notes.push_back("the test data is " + *path);
  if (!arguments.out.empty()) notes.push_back("wrote the report to " + path_text(arguments.out));
  for (const std::string& note : notes) fmt::print(stderr, "{}\n", note);
  if (arguments.json) return fmt::print("{}\n", scores.json());
  print_scores(scores);
  if (scores.confusion.classes > kLargestMatrix) return print_commonest_mistakes(scores);
  scores.confusion.classes > 0 ? print_confusion(scores.confusion, scores.class_names) : print_per_class(scores);
}

}  // namespace tarn::cli
