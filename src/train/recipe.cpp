// From a recipe to a model, and to its run.
#include <optional>

#include "config/text.hpp"
#include "formats/data_record.hpp"
#include "formats/output_files.hpp"
#include "system/paths.hpp"
#include "tarn/devices.hpp"
#include "tarn/learner.hpp"
#include "tarn/pretrained.hpp"
#include "tasks/catalog.hpp"
#include "tensor/fail.hpp"
#include "train/checkpoint.hpp"
#include "train/choice.hpp"
#include "train/fine_tuning.hpp"

namespace tarn {
namespace {

/// The configured network, built on the configured device.
struct ConfiguredModel {
  explicit ConfiguredModel(const Setting& recipe)
      : pretrained(recipe),
        data(follows_data(pretrained.config) ? std::optional(load_data(pretrained.config)) : std::nullopt),
        config(data ? sized_for(pretrained.config, *data) : pretrained.config),
        network(std::make_unique<Network>(config)) {
    network->build(network->sample_shape().batched(1), open_device(config), seed_of(config));
    loaded = pretrained.load_into(*network);
  }

  LoadedModel take(const Data& used) { return {std::move(network), {used.normalization, used.class_names, config}}; }

  Pretrained pretrained;
  /// Read only if the model has sizes that follow from it.
  std::optional<Data> data;
  Setting config;
  std::unique_ptr<Network> network;
  /// Says which weights the network was given.
  std::string loaded;
};

/// The normalisation and the classes that a configuration gives without any data being read, as pretrained weights do.
Data stated_in(const Setting& config) {
  const auto options = read_options<DataOptions>(config["data"], "[data]");
  Data data{.class_names = options.classes};
  if (!options.mean.empty()) data.normalization.mean = options.mean;
  if (!options.std.empty()) data.normalization.std = options.std;
  return data;
}

/// runs/NAME, runs/NAME-2 and so on.
std::filesystem::path numbered_folder(const Recipe& recipe, int number) {
  std::filesystem::path first = recipe.files.empty() ? "run" : recipe.files.front();
  // A run's own configuration is named after that run.
  if (std::error_code absent; first.filename() == "config.toml" && exists(first.parent_path() / ".lock", absent))
    first = real_path(first).parent_path();
  return "runs/" + path_text((is_folder(first) ? first.filename() : first.stem())) +
         (number > 1 ? fmt::format("-{}", number) : "");
}

std::filesystem::path last_folder_in_use(const Recipe& recipe) {
  int last = 1;
  for (std::error_code unreadable; exists(numbered_folder(recipe, last + 1), unreadable);) ++last;
  return numbered_folder(recipe, last);
}

/// The first numbered folder that is free. Only one of several runs can create it, so each gets its own.
class NewFolder {
 public:
  explicit NewFolder(const Recipe& recipe) {
    for (int number = 1;; ++number) {
      path_ = numbered_folder(recipe, number);
      std::error_code problem;
      create_directories(path_.parent_path(), problem);
      if (!problem && create_directory(path_, problem)) return;
      if (std::error_code absent; !problem || exists(symlink_status(path_, absent))) continue;
      fail("{}: cannot write to the output folder: {}", path_text(path_), problem.message());
    }
  }
  NewFolder(const NewFolder&) = delete;
  NewFolder& operator=(const NewFolder&) = delete;
  /// Frees the name if the run never began.
  ~NewFolder() {
    std::error_code in_use;
    remove(path_, in_use);
  }

  const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_;
};

/// The first process's table. Only that one reads the weights and the output folder.
Setting shared_table(const Setting& table, ProcessGroup& processes) {
  if (processes.size() == 1) return table;
  return parse_config(broadcast_sequence("table = " + table.str(), processes), "the first process")["table"];
}

void share_classes(TrainedClasses& classes, ProcessGroup& processes) {
  Schema schema;
  schema.add("count", classes.count, "");
  schema.add("names", classes.names, "");
  schema.add("numbers", classes.numbers, "");
  schema.read(shared_table(schema.write(), processes), "the classes");
}

/// The keys of `[data]` that the run takes from its own checkpoint, or else from its starting weights.
Setting inherited_data(const Recipe& recipe, const Setting& config, const std::filesystem::path& out) {
  for (const char* name : {"checkpoint.next.safetensors", "checkpoint.safetensors"}) {
    if (recipe.existing != ExistingRun::Resume || !holds_tensors(out / name)) continue;
    try {
      return read_resumed_data(out / name);
    } catch (const Error&) {
      continue;  // resuming names what is wrong with it
    }
  }
  return inherited_keys(recipe.weights.empty() ? Setting() : trained_data_table(recipe.weights), config);
}

/// Gives the configuration's `[data]` those of the keys that it lacks, and returns them.
Setting inherit(Setting& config, const Setting& keys) {
  Setting data = config["data"];
  if (data.get_if<Setting::Table>() == nullptr || keys.get_if<Setting::Table>() == nullptr) return {};
  Setting taken;
  for (const auto& [key, value] : *keys.get_if<Setting::Table>()) {
    if (data[key]) continue;
    data.set(key, value);
    taken.set(key, value);
  }
  config.set("data", std::move(data));
  return taken;
}

/// A configuration without a model takes that of `--weights`, and its task and loss unless it names a task.
Setting with_saved_model(Setting config, const std::filesystem::path& weights) {
  if (config["model"] || weights.empty()) return config;
  const Setting saved = read_model_info(weights).config;
  config.set("model", saved["model"]);
  if (!config["predict"] && saved["predict"]) config.set("predict", saved["predict"]);
  if (config["task"] || !saved["task"] || !is_scored(*configured_task(saved))) return config;
  config.set("task", saved["task"]);
  if (!config["loss"] && saved["loss"] && saved["loss"]["type"].str() != R"("custom")")
    config.set("loss", saved["loss"]);
  return config;
}

/// Loads `--weights`, and then the data to go with them.
Data load_weights_and_data(const Recipe& recipe, ConfiguredModel& model, const std::filesystem::path& out,
                           ProcessGroup& processes) {
  Setting trained_data;
  TrainedClasses classes;
  if (processes.rank() == 0 && !recipe.weights.empty()) {
    const WeightsReport report = load_matching_weights(*model.network, recipe.weights);
    model.loaded += "\n" + report.summary();
    trained_data = trained_data_table(recipe.weights);
    if (has_loaded_head(*model.network, report)) classes = trained_classes(*model.network, model.config, trained_data);
  } else if (processes.rank() == 0 && recipe.existing == ExistingRun::Resume) {
    if (const Setting so_far = trained_data_table(out)) classes = trained_classes(*model.network, model.config, so_far);
  }
  share_classes(classes, processes);
  Data data = model.data ? std::move(*model.data) : load_data_for(model.config, classes);
  if (trained_data) check_split_was_kept(trained_data, recipe.config, data);
  if (trained_data) note_other_preparation(trained_data, data);
  for_each_line(model.loaded, [&](std::string_view line, int64_t /*number*/) { data.notes.emplace_back(line); });
  return data;
}

}  // namespace

Learner::Learner(const Setting& recipe)
    : Learner([&] {
        ConfiguredModel model(recipe);
        return model.take(model.data ? *model.data : stated_in(model.config));
      }()) {}

Learner Learner::train(const Recipe& recipe, const std::function<void(FitOptions&)>& prepare) {
  const std::shared_ptr<ProcessGroup> processes = launched_processes();
  const std::filesystem::path out = recipe.out.empty() ? last_folder_in_use(recipe) : recipe.out;
  Setting config = with_saved_model(recipe.config, recipe.weights);
  const Setting inherited = inherit(
      config, shared_table(processes->rank() == 0 ? inherited_data(recipe, config, out) : Setting(), *processes));
  ConfiguredModel model(config);
  const Device device = model.network->device();
  Trainer trainer(*model.network, device, read_optimizer(model.config), read_loss(model.config));
  FitOptions options = read_fit_options(model.config);
  options.existing = recipe.existing;
  options.out = out;
  options.config_text = config_text(recipe);
  options.processes = processes;
  const bool speaks = options.processes->rank() == 0;
  Data data = load_weights_and_data(recipe, model, options.out, *options.processes);
  data.inherited = inherited;
  std::optional<NewFolder> new_folder;
  if (speaks && recipe.out.empty() && options.existing == ExistingRun::Refuse) {
    options.out = new_folder.emplace(recipe).path();
  }
  for (const char* name : kRunFiles) check_is_no_input(options.out / name, recipe.files, model.config);
  if (prepare) prepare(options);
  std::vector<EpochMetrics> history;
  try {
    history = trainer.fit(data, options);
  } catch (const Interrupted& stop) {
    if (speaks)
      throw Interrupted(fmt::format("{} in {}. Continue with --resume.", stop.what(), path_text(options.out)));
  }
  // The first process takes the model from its folder, whose record says what it was trained on.
  model.config.set("data", without_private_keys(data.settings));
  Learner learner(speaks ? load_model(options.out, device) : model.take(data));
  if (speaks) learner.keep_results(std::move(history), options);
  return learner;
}

}  // namespace tarn
