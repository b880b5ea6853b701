#include "train/fine_tuning.hpp"

#include <algorithm>
#include <optional>
#include <set>

#include "predict/job.hpp"
#include "system/paths.hpp"
#include "tensor/fail.hpp"

namespace tarn {
namespace {

/// Labels that are numbers find their outputs without them, but a model that has names should keep those.
bool needs_trained_classes(const Data& data, const TrainedClasses& trained) {
  if (data.class_names != trained.names && std::ranges::is_permutation(data.class_names, trained.names)) return true;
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
    data.notes.push_back(fmt::format("the model's {} classes all stay, in their order", trained.count));
    return data;
  } catch (const Error&) {
    return std::nullopt;
  }
}

/// Whether the weights were trained on the configured data, or on data of its name that has moved since.
bool has_same_path(const Setting& trained_data, const Setting& config) {
  if (!trained_data["path"] || !config["data"]["path"]) return false;
  std::filesystem::path then;
  std::filesystem::path now;
  decode(trained_data["path"], then);
  decode(config["data"]["path"], now);
  std::error_code absent;
  return exists(then, absent) ? equivalent(then, now, absent) : then.filename() == real_path(now).filename();
}

bool lacks_record_of(const Setting& trained_data, const Setting& config) {
  return !trained_data["trained_on"] && has_same_path(trained_data, config);
}

/// An imported model, say, holds the neutral normalisation only for lack of its own.
bool knows_normalization(const Setting& trained_data) {
  return trained_data["mean"].str() != "[0.0]" || trained_data["std"].str() != "[1.0]";
}

/// The columns of another table may mean anything.
bool has_same_channels(const Setting& trained_data, const Setting& config) {
  const Setting::List then = items_of(trained_data["shape"]);
  const Setting::List now = items_of(config["model"]["input"]);
  if (then.size() < 2 || now.size() < 2) return has_same_path(trained_data, config);
  if (now[0].get_if<int64_t>() != nullptr) return then[0].str() == now[0].str();
  return then[0].str() == "1" || has_same_path(trained_data, config);
}

}  // namespace

Setting trained_data_table(const std::filesystem::path& weights) {
  try {
    const Setting config = read_model_info(weights).config;
    Setting data = config["data"];
    if (!data["shape"]) data.set("shape", config["model"]["input"]);  // a program's own data has no table
    return data;
  } catch (const Error&) {
    return {};
  }
}

Setting inherited_keys(const Setting& trained_data, const Setting& config) {
  std::vector names{"seed", "trained_on", "crop_fraction", "interpolation", "alpha", "resampling", "excerpt"};
  // Cropping is left to the task's default, since it may cut away what this run is to find.
  if (trained_data["resize"].str() != R"("crop")") names.push_back("resize");
  if (has_same_path(trained_data, config)) names.push_back("white");
  if (lacks_record_of(trained_data, config)) names.insert(names.end(), {"split", "split_of"});
  if (knows_normalization(trained_data) && has_same_channels(trained_data, config))
    names.insert(names.end(), {"mean", "std"});
  Setting::Table keys;
  for (const char* key : names) {
    if (trained_data[key]) keys.push_back({key, trained_data[key]});
  }
  return Setting(std::move(keys));
}

void check_split_was_kept(const Setting& trained_data, const Setting& config, const Data& data) {
  const auto stays = [&](const char* key) { return trained_data[key].str() == data.settings[key].str(); };
  const bool holds_out = static_cast<bool>(data.settings["split_hash"]);
  if (!holds_out || config["data"]["split"] || !lacks_record_of(trained_data, config)) return;
  if (stays("split") && stays("split_of") && stays("seed") && stays("validation")) return;
  fail(
      "the weights were trained on this data, and since its files or its split have changed, what is held out now may "
      R"(have been trained on. Name other data in data.test_path, or accept that with data.split = "identity".)");
}

bool has_loaded_head(Network& network, const WeightsReport& report) {
  std::string last;
  for (const auto& [name, parameter] : network.parameters()) {
    if (parameter->role == Parameter::Role::Weight) last = name;
  }
  return std::ranges::count(report.loaded, last) > 0;
}

TrainedClasses trained_classes(Network& network, const Setting& config, const Setting& trained_data) {
  const TaskType* task = configured_task(config);
  TrainedClasses classes{
      Job(network, task != nullptr ? *task : task_taking(kind_of<Label>()), read_loss(config), {}).classes.count};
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

void note_other_preparation(const Setting& trained_data, Data& data) {
  Setting ours = data.settings;
  if (knows_normalization(trained_data)) {
    ours.set("mean", encode(data.normalization.mean));
    ours.set("std", encode(data.normalization.std));
  }
  ours.set("classes", encode(data.class_names));
  for (const char* key : {"classes", "mean", "std", "resize", "crop_fraction", "interpolation", "alpha"}) {
    if (!trained_data[key] || !ours[key] || trained_data[key].str() == ours[key].str()) continue;
    data.notes.push_back(fmt::format("the weights were trained with data.{} = {:.100}, and this run has {:.100}", key,
                                     trained_data[key].str(), ours[key].str()));
  }
}

}  // namespace tarn
