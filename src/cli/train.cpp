#include <atomic>
#include <csignal>

#include "cli/commands.hpp"

namespace tarn::cli {
namespace {

std::atomic<bool> stop_requested{false};

/// The first signal asks the run to save and stop. A second of its kind ends the program at once.
void catch_stop_signals(FitOptions& options) {
  for (const int signal : {SIGINT, SIGTERM}) {
    std::signal(signal, [](int caught) {
      std::signal(caught, SIG_DFL);
      stop_requested = true;
    });
  }
  options.should_stop = [] { return stop_requested.load(); };
}

}  // namespace

void train(const Arguments& arguments) {
  using enum ExistingRun;
  const ExistingRun existing = arguments.resume ? Resume : arguments.overwrite ? Overwrite : Refuse;
  const Learner model = Learner::train(
      {arguments.config(), arguments.configs, arguments.out, existing, arguments.weights}, catch_stop_signals);
  if (const auto& scores = model.scores()) print_scores(*scores);
}

}  // namespace tarn::cli
