#include <fmt/core.h>

#include <atomic>
#include <csignal>
#include <optional>

#include "cli/fine_tuning.hpp"
#include "cli/model_setup.hpp"
#include "cli/outputs.hpp"

namespace tarn::cli {
namespace {

std::atomic<bool> stop_requested{false};

/// The first signal asks the run to save and stop. A second of its kind ends the program at once.
void catch_stop_signals() {
  for (const int signal : {SIGINT, SIGTERM}) {
    std::signal(signal, [](int caught) {
      std::signal(caught, SIG_DFL);
      stop_requested = true;
    });
  }
}

/// runs/NAME, runs/NAME-2 and so on.
std::filesystem::path numbered_folder(const Arguments& arguments, int number) {
  return "runs/" + arguments.configs.front().stem().string() + (number > 1 ? fmt::format("-{}", number) : "");
}

std::filesystem::path last_folder_in_use(const Arguments& arguments) {
  int last = 1;
  for (std::error_code unreadable; exists(numbered_folder(arguments, last + 1), unreadable);) ++last;
  return numbered_folder(arguments, last);
}

/// The first numbered folder that is free. Only one of several runs can create it, so each gets its own.
class NewFolder {
 public:
  explicit NewFolder(const Arguments& arguments) {
    for (int number = 1;; ++number) {
      path_ = numbered_folder(arguments, number);
      std::error_code problem;
      create_directories(path_.parent_path(), problem);
      if (!problem && create_directory(path_, problem)) return;
      if (std::error_code absent; !problem || exists(symlink_status(path_, absent))) continue;
      throw Error(fmt::format("{}: cannot write to the output folder: {}", path_.string(), problem.message()));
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
  std::string text = "table = " + table.str();
  size_t size = text.size();
  processes.broadcast(std::as_writable_bytes(std::span(&size, 1)));
  text.resize(size);
  processes.broadcast(std::as_writable_bytes(std::span(text)));
  return parse_config(text, "the first process")["table"];
}

void share_classes(TrainedClasses& classes, ProcessGroup& processes) {
  Schema schema;
  schema.add("count", classes.count, "");
  schema.add("names", classes.names, "");
  schema.add("numbers", classes.numbers, "");
  schema.read(shared_table(schema.write(), processes), "the classes");
}

/// The keys of `[data]` that the run takes from its own checkpoint, or else from its starting weights.
Setting inherited_data(const Arguments& arguments, const Setting& config, const std::filesystem::path& out) {
  for (const char* name : {"checkpoint.next.safetensors", "checkpoint.safetensors"}) {
    if (!arguments.resume || !holds_tensors(out / name)) continue;
    try {
      return read_resumed_data(out / name);
    } catch (const Error&) {
      continue;  // resuming names what is wrong with it
    }
  }
  return inherited_keys(arguments.weights.empty() ? Setting() : trained_data_table(arguments.weights), config);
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
  if (config["task"] || !saved["task"] || saved["task"].str() == R"("raw")") return config;
  config.set("task", saved["task"]);
  if (!config["loss"] && saved["loss"] && saved["loss"]["type"].str() != R"("custom")")
    config.set("loss", saved["loss"]);
  return config;
}

/// Loads `--weights`, and then the data to go with them.
Data load_weights_and_data(const Arguments& arguments, Model& model, const std::filesystem::path& out,
                           ProcessGroup& processes) {
  Setting trained_data;
  TrainedClasses classes;
  if (processes.rank() == 0 && !arguments.weights.empty()) {
    const WeightsReport report = load_matching_weights(model.network, arguments.weights);
    fmt::print(stderr, "{}", report.summary());
    trained_data = trained_data_table(arguments.weights);
    if (has_loaded_head(model.network, report)) classes = classes_of(model.network, model.config, trained_data);
  } else if (processes.rank() == 0 && arguments.resume) {
    if (const Setting so_far = trained_data_table(out)) classes = classes_of(model.network, model.config, so_far);
  }
  share_classes(classes, processes);
  Data data = model.data ? std::move(*model.data) : load_data_for(model.config, classes);
  if (trained_data) check_split_was_kept(trained_data, arguments.config(), data);
  if (trained_data) note_other_preparation(trained_data, data);
  if (!model.loaded.empty()) data.notes.push_back(model.loaded);
  return data;
}

}  // namespace

FinishedRun train_run(const Arguments& arguments, const std::function<void(FitOptions&)>& prepare) {
  const std::shared_ptr<ProcessGroup> processes = launched_processes();
  const std::filesystem::path out = arguments.out.empty() ? last_folder_in_use(arguments) : arguments.out;
  Setting config = with_saved_model(arguments.config(), arguments.weights);
  const Setting inherited = inherit(
      config, shared_table(processes->rank() == 0 ? inherited_data(arguments, config, out) : Setting(), *processes));
  Model model(config);
  Trainer trainer(model.network, model.device, read_optimizer(model.config), read_loss(model.config));
  FitOptions options = read_fit_options(model.config);
  if (arguments.resume) options.existing = ExistingRun::Resume;
  if (arguments.overwrite) options.existing = ExistingRun::Overwrite;
  options.out = out;
  options.processes = processes;
  options.confusion = ConfusionForm::Sparse;
  const bool speaks = options.processes->rank() == 0;
  Data data = load_weights_and_data(arguments, model, options.out, *options.processes);
  data.inherited = inherited;
  std::optional<NewFolder> new_folder;
  if (speaks && arguments.out.empty() && options.existing == ExistingRun::Refuse) {
    options.out = new_folder.emplace(arguments).path();
  }
  for (const char* name : kRunFiles) {
    check_is_no_input(options.out / name, arguments.configs);
    check_is_no_input(options.out / name, data_paths(model.config));
  }
  prepare(options);
  FinishedRun run{options.out, {}, {}};
  try {
    run.history = trainer.fit(data, options);
    if (speaks) run.scores = run.history.at(static_cast<size_t>(kept_epoch(run.history, options) - 1)).test;
  } catch (const Interrupted& stop) {
    if (speaks) throw Interrupted(fmt::format("{} in {}. Continue with --resume.", stop.what(), options.out.string()));
  }
  return run;
}

void train(const Arguments& arguments) {
  const FinishedRun run = train_run(arguments, [](FitOptions& options) {
    catch_stop_signals();
    options.should_stop = [] { return stop_requested.load(); };
  });
  if (run.scores) print_scores(*run.scores);
}

}  // namespace tarn::cli
