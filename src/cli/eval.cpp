#include <fmt/core.h>

#include <algorithm>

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

/// For more classes than a matrix can show.
void print_commonest_mistakes(const Evaluation& scores, const std::vector<std::string>& names) {
  constexpr size_t kShown = 20;
  const auto name = [&](int64_t label) {
    return label < std::ssize(names) ? names[static_cast<size_t>(label)] : std::to_string(label);
  };
  Rows rows{{"true class", "predicted class", "samples"}};
  for (const auto& [label, prediction, count] : commonest_confusions(scores, kShown)) {
    rows.push_back({name(label), name(prediction), std::to_string(count)});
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
    if (entry.key == "test_labels_path") return given["path"] || given["test_path"];
    return given["path"] && (entry.key == "format" || entry.key == "test_path" || entry.key == "labels_path");
  });
  config.set("data", Setting(std::move(data), info.config["data"].place()));
  return config;
}

}  // namespace

void print_scores(const Evaluation& scores) {
  if (scores.sparse_confusion.classes == 0) {
    fmt::print("test loss            {:.6g}\nmean absolute error  {:.6g}\n", scores.loss, scores.mean_absolute_error);
  } else {
    fmt::print("test loss      {:.4f}\ntest accuracy  {:.2f}%\n", scores.loss, 100 * scores.accuracy);
  }
}

void eval(const Arguments& arguments) {
  constexpr int64_t kLargestMatrix = 30;
  const Setting given = arguments.config();
  const LoadedModel model = load_model(arguments.model, open_device(given));
  Setting config = arguments.config(stored_config(model.info, given["data"]));
  if (given["loss"]) config.set("loss", given["loss"]);
  const Data data = load_test_data(config);
  for (const std::string& note : data.notes) fmt::print(stderr, "{}\n", note);
  const Evaluation scores =
      evaluate(*model.network, *data.test, data.normalization, read_loss(config), ConfusionForm::Sparse);
  const int64_t classes = scores.sparse_confusion.classes;
  if (!config["data"]["classes"] && !data.class_names.empty() && std::ssize(data.class_names) < classes) {
    throw Error(
        fmt::format("the data has {} of the model's {} classes, and the model does not name them. List all {} in "
                    "data.classes, in the order of its outputs.",
                    data.class_names.size(), classes, classes));
  }
  print_scores(scores);
  if (classes > kLargestMatrix) {
    print_commonest_mistakes(scores, data.class_names);
  } else if (classes > 0) {
    print_confusion(scores.sparse_confusion, data.class_names);
  }
}

}  // namespace tarn::cli
