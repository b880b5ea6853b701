#include <fmt/core.h>

#include <atomic>
#include <csignal>

#include "cli/model_setup.hpp"

namespace tarn::cli {
namespace {

std::atomic<bool> stop_requested{false};

/// The first signal asks the run to save and stop. A second of its kind ends the program at once.
void catch_stop_signals() {
  struct sigaction action {};
  action.sa_handler = [](int /*signal*/) { stop_requested = true; };
  action.sa_flags = static_cast<int>(SA_RESETHAND | SA_RESTART);
  for (const int signal : {SIGINT, SIGTERM}) sigaction(signal, &action, nullptr);
}

/// Of runs/NAME, runs/NAME-2 and so on: the first that is free, or to continue or replace a run, the one before it.
std::filesystem::path default_folder(const Arguments& arguments) {
  const auto numbered = [&](int number) {
    return "runs/" + arguments.configs.front().stem().string() + (number > 1 ? fmt::format("-{}", number) : "");
  };
  int free = 1;
  for (std::error_code unreadable; std::filesystem::exists(numbered(free), unreadable);) ++free;
  return numbered(arguments.resume || arguments.overwrite ? free - 1 : free);
}

/// Weights fit only samples that are prepared as theirs were, so each difference gets a line.
void note_other_preparation(const std::filesystem::path& weights, const Data& data) {
  Setting theirs;
  try {
    theirs = read_model_info(weights).config["data"];
  } catch (const Error&) {
    return;  // plain weights say nothing about their data
  }
  Setting ours = data.settings;
  // A model that does not know its normalisation, such as an imported one, holds the neutral one.
  if (theirs["mean"].str() != "[0.0]" || theirs["std"].str() != "[1.0]") {
    ours.set("mean", encode(data.normalization.mean));
    ours.set("std", encode(data.normalization.std));
  }
  ours.set("classes", encode(data.class_names));
  for (const char* key : {"classes", "mean", "std", "resize", "crop_fraction", "interpolation", "alpha"}) {
    if (!theirs[key] || !ours[key] || theirs[key].str() == ours[key].str()) continue;
    fmt::print(stderr, "the weights were trained with data.{} = {:.100}, and this run has {:.100}\n", key,
               theirs[key].str(), ours[key].str());
  }
}

}  // namespace

void train(const Arguments& arguments) {
  Model model(arguments.config());
  Trainer trainer(model.network, model.device, read_optimizer(model.config), read_loss(model.config));
  FitOptions options = read_fit_options(model.config);
  options.out = arguments.out.empty() ? default_folder(arguments) : arguments.out;
  if (arguments.resume) options.existing = ExistingRun::Resume;
  if (arguments.overwrite) options.existing = ExistingRun::Overwrite;
  options.should_stop = [] { return stop_requested.load(); };
  const bool speaks = launched_processes()->rank() == 0;
  if (!arguments.weights.empty() && speaks) {
    fmt::print(stderr, "{}", load_matching_weights(model.network, arguments.weights).summary());
  }
  const Data data = load_data(model.config);
  if (!arguments.weights.empty() && speaks) note_other_preparation(arguments.weights, data);
  catch_stop_signals();
  try {
    const auto history = trainer.fit(data, options);
    const auto& scores = history.at(static_cast<size_t>(kept_epoch(history, options) - 1)).test;
    if (scores && speaks) print_scores(*scores);
  } catch (const Interrupted& stop) {
    if (speaks) throw Interrupted(fmt::format("{} in {}. Continue with --resume.", stop.what(), options.out.string()));
  }
}

}  // namespace tarn::cli
