#include "cli/fine_tuning.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <optional>
#include <set>

namespace tarn::cli {
namespace {

/// Labels that are numbers find their outputs without them, but a model that has names should keep those.
bool needs_trained_classes(const Data& data, const TrainedClasses& trained) {
  if (data.train->target_size() > 0) return false;
  if (!data.class_names.empty()) return std::ssize(data.class_names) < trained.count;
  if (trained.names.empty()) return false;
  std::set<int64_t> labels;
  for (int64_t index = 0; index < data.train->size(); ++index) labels.insert(data.train->label(index));
  return std::ssize(labels) < trained.count;
}

/// Nothing if the data has other classes.
std::optional<Data> load_with_classes(Setting config, const TrainedClasses& trained) {
  std::vector<std::string> names = trained.names;
  while (std::ssize(names) < trained.count) names.push_back(std::to_string(names.size()));
  Setting table(Setting::Table{{"classes", encode(names)}});
  if (!trained.numbers.empty() && !config["data"]["label_numbers"]) table.set("label_numbers", encode(trained.numbers));
  config.merge(Setting(Setting::Table{{"data", table}}));
  try {
    Data data = load_data(config);
    data.notes.push_back(
        fmt::format("the samples have only some of the model's {} classes, which all stay", trained.count));
    return data;
  } catch (const Error&) {
    return std::nullopt;
  }
}

}  // namespace

Setting trained_data_table(const std::filesystem::path& weights) {
  try {
    return read_model_info(weights).config["data"];
  } catch (const Error&) {
    return {};
  }
}

bool has_loaded_head(Network& network, const WeightsReport& report) {
  std::string last;
  for (const auto& [name, parameter] : network.parameters()) {
    if (parameter->role == Parameter::Role::Weight) last = name;
  }
  return std::ranges::count(report.loaded, last) > 0;
}

TrainedClasses classes_of(const Network& network, const Setting& trained_data) {
  TrainedClasses classes{std::max<int64_t>(network.output_shape().channels(), 2)};
  if (trained_data["classes"]) decode(trained_data["classes"], classes.names);
  if (trained_data["label_numbers"]) decode(trained_data["label_numbers"], classes.numbers);
  return classes.names.empty() || std::ssize(classes.names) == classes.count ? classes : TrainedClasses();
}

Data load_data_for(const Setting& config, const TrainedClasses& trained) {
  if (trained.count == 0 || config["data"]["classes"]) return load_data(config);
  std::optional<Data> own;
  try {
    own = load_data(config);
  } catch (const Error&) {
    // Data of a single class, say, makes sense only among the model's.
    if (auto data = load_with_classes(config, trained)) return std::move(*data);
    throw;
  }
  if (!needs_trained_classes(*own, trained)) return std::move(*own);
  return load_with_classes(config, trained).value_or(*own);
}

void note_other_preparation(const Setting& trained_data, const Data& data) {
  Setting ours = data.settings;
  // A model that does not know its normalisation, such as an imported one, holds the neutral one.
  if (trained_data["mean"].str() != "[0.0]" || trained_data["std"].str() != "[1.0]") {
    ours.set("mean", encode(data.normalization.mean));
    ours.set("std", encode(data.normalization.std));
  }
  ours.set("classes", encode(data.class_names));
  for (const char* key : {"classes", "mean", "std", "resize", "crop_fraction", "interpolation", "alpha"}) {
    if (!trained_data[key] || !ours[key] || trained_data[key].str() == ours[key].str()) continue;
    fmt::print(stderr, "the weights were trained with data.{} = {:.100}, and this run has {:.100}\n", key,
               trained_data[key].str(), ours[key].str());
  }
}

}  // namespace tarn::cli
