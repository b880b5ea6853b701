#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "cli/model_setup.hpp"
#include "cli/table.hpp"

namespace tarn::cli {
namespace {

void print_confusion(const SparseConfusion& confusion, std::vector<std::string> names) {
  const auto classes = static_cast<size_t>(confusion.classes);
  names.resize(classes);
  size_t name_width = 0;
  for (const std::string& name : names) name_width = std::max(name_width, name.size());
  int64_t largest = confusion.classes;
  std::vector counts(classes, std::vector<int64_t>(classes));
  for (const auto& [label, prediction, count] : confusion.cells) {
    counts[static_cast<size_t>(label)][static_cast<size_t>(prediction)] = count;
    largest = std::max(largest, count);
  }
  const size_t width = std::to_string(largest).size() + 1;
  fmt::print("\nrows: true class, columns: predicted class\n{:{}}", "", width + 1 + name_width);
  for (size_t label = 0; label < classes; ++label) fmt::print("{:>{}}", label, width);
  for (size_t label = 0; label < classes; ++label) {
    fmt::print("\n{:>{}} {:<{}}", label, width, text_cell(names[label]), name_width);
    for (const int64_t count : counts[label]) fmt::print("{:>{}}", count, width);
  }
  fmt::print("\n");
}

std::string name_of_class(const std::vector<std::string>& names, int64_t label) {
  return label < std::ssize(names) ? names[static_cast<size_t>(label)] : std::to_string(label);
}

void print_per_class(const Evaluation& scores, const std::vector<std::string>& names) {
  if (scores.per_class.empty()) return;
  Rows rows{{"class"}};
  for (const auto& [name, figures] : scores.per_class) {
    rows.front().push_back(name);
    for (int64_t label = 0; label < std::ssize(figures); ++label) {
      if (label + 1 == std::ssize(rows)) rows.push_back({name_of_class(names, label)});
      const double figure = figures[static_cast<size_t>(label)];
      rows[static_cast<size_t>(label + 1)].push_back(std::isnan(figure) ? "-" : fmt::format("{:.2f}%", 100 * figure));
    }
  }
  fmt::print("\n");
  print_table(rows, 1);
}

void print_json(const Evaluation& scores, const std::vector<std::string>& names) {
  nlohmann::ordered_json report{{"task", scores.task}, {"loss", scores.loss}};
  for (const Metric& metric : find_task(scores.task).metrics()) report[metric.name] = scores.metric(metric.name);
  for (const auto& [name, figures] : scores.per_class) {
    for (int64_t label = static_cast<int64_t>(report["classes"].size()); label < std::ssize(figures); ++label)
      report["classes"].push_back(name_of_class(names, label));
    report[name] = figures;
  }
  fmt::print("{}\n", report.dump(2, ' ', false, nlohmann::json::error_handler_t::replace));
}

/// For more classes than a matrix can show.
void print_commonest_mistakes(const Evaluation& scores, const std::vector<std::string>& names) {
  constexpr size_t kShown = 20;
  Rows rows{{"true class", "predicted class", "samples"}};
  for (const auto& [label, prediction, count] : commonest_confusions(scores, kShown)) {
    rows.push_back({name_of_class(names, label), name_of_class(names, prediction), std::to_string(count)});
  }
  if (rows.size() == 1) return;
  fmt::print("\nthe commonest mistakes\n");
  print_table(rows, 2);
}

/// A model's configuration, without what describes its own files where others are named.
Setting stored_config(const ModelInfo& info, const Setting& given) {
  Setting config = info.config;
  Setting::Table data = *config["data"].get_if<Setting::Table>();
  std::erase_if(data, [&](const Setting::Entry& entry) {
    if (entry.key == "test_labels_path" || entry.key == "test_targets") return given["path"] || given["test_path"];
    return given["path"] &&
           (entry.key == "format" || entry.key == "test_path" || entry.key == "labels_path" || entry.key == "targets");
  });
  // A model that Tarn has not trained, such as an imported one, is tested on all that it is given.
  if (!config["data"]["split_of"] && !config["data"]["validation"]) data.push_back({"validation", encode(0.0)});
  config.set("data", Setting(std::move(data), info.config["data"].place()));
  return config;
}

}  // namespace

void print_scores(const Evaluation& scores) {
  const std::vector<Metric> metrics = find_task(scores.task).metrics();
  // A loss or an error may be far below one, where a share is not.
  const bool is_share = !metrics.empty() && metrics.front().is_share;
  std::vector<std::pair<std::string, std::string>> lines{
      {"test loss", is_share ? fmt::format("{:.4f}", scores.loss) : fmt::format("{:.6g}", scores.loss)}};
  size_t width = lines.front().first.size();
  for (const Metric& metric : metrics) {
    lines.emplace_back(
        metric.name == "accuracy" ? "test accuracy" : metric.title,
        metric.is_share ? metric_text(metric, scores) : fmt::format("{:.6g}", scores.metric(metric.name)));
    width = std::max(width, lines.back().first.size());
  }
  for (const auto& [name, value] : lines) fmt::print("{:<{}}  {}\n", name, width, value);
}

void eval(const Arguments& arguments) {
  constexpr int64_t kLargestMatrix = 30;
  const Setting given = arguments.config();
  const LoadedModel model = load_model(arguments.model, open_device(given));
  Setting config = arguments.config(stored_config(model.info, given["data"]));
  if (given["loss"]) config.set("loss", given["loss"]);
  const Data data = load_test_data(config);
  for (const std::string& note : data.notes) fmt::print(stderr, "{}\n", note);
  const Evaluation scores = evaluate(*model.network, data, read_loss(config), ConfusionForm::Sparse,
                                     read_options<PredictOptions>(config["predict"], "[predict]").tile);
  const int64_t classes = scores.sparse_confusion.classes;
  if (!config["data"]["classes"] && !data.class_names.empty() && std::ssize(data.class_names) < classes) {
    throw Error(
        fmt::format("the data has {} of the model's {} classes, and the model does not name them. List all {} in "
                    "data.classes, in the order of its outputs.",
                    data.class_names.size(), classes, classes));
  }
  if (arguments.json) return print_json(scores, data.class_names);
  print_scores(scores);
  if (classes > kLargestMatrix) {
    print_commonest_mistakes(scores, data.class_names);
  } else if (classes > 0) {
    print_confusion(scores.sparse_confusion, data.class_names);
  } else {
    print_per_class(scores, data.class_names);
  }
}

}  // namespace tarn::cli
