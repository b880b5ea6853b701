#include <fmt/core.h>

#include <algorithm>

#include "cli/model_setup.hpp"

namespace tarn::cli {
namespace {

void print_confusion(const Evaluation& scores, std::vector<std::string> names) {
  const size_t classes = scores.confusion.size();
  names.resize(classes);
  size_t name_width = 0;
  int64_t largest = std::ssize(names);
  for (size_t label = 0; label < classes; ++label) {
    name_width = std::max(name_width, names[label].size());
    largest = std::max(largest, std::ranges::max(scores.confusion[label]));
  }
  const size_t width = std::to_string(largest).size() + 1;
  fmt::print("\nrows: true class, columns: predicted class\n{:{}}", "", width + 1 + name_width);
  for (size_t label = 0; label < classes; ++label) fmt::print("{:>{}}", label, width);
  for (size_t label = 0; label < classes; ++label) {
    fmt::print("\n{:>{}} {:<{}}", label, width, names[label], name_width);
    for (const int64_t count : scores.confusion[label]) fmt::print("{:>{}}", count, width);
  }
  fmt::print("\n");
}

}  // namespace

void print_scores(const Evaluation& scores) {
  fmt::print("test loss      {:.4f}\ntest accuracy  {:.2f}%\n", scores.loss, 100 * scores.accuracy);
}

void eval(const Arguments& arguments) {
  const auto path = model_file(arguments.model);
  const ModelInfo info = read_model_info(path);
  const Setting config = arguments.config(info.config);
  const Setting given = arguments.config();
  const auto network = load_model(path, open_device(config));
  const LossOptions loss = read_loss(given["loss"] ? given : config);
  const Evaluation scores = evaluate(*network, *load_test_set(config), info.normalization, loss);
  print_scores(scores);
  print_confusion(scores, info.class_names);
}

}  // namespace tarn::cli
