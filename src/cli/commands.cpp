// The commands that only hand their arguments to the library.

#include "cli/commands.hpp"

#include <fmt/core.h>

#include "system/paths.hpp"
#include "system/program.hpp"

namespace tarn::cli {
namespace {

/// Such a request makes the run save and stop.
void catch_stop_signals(FitOptions& options) {
  catch_stop_requests();
  options.should_stop = is_stop_requested;
}

/// Export and import only move weights, and this device is in every build.
Device any_device() { return open_device(DeviceOptions{.backend = "reference"}); }

}  // namespace

void look(const Arguments& arguments) {
  constexpr size_t kMostPrinted = 10;
  const auto [page, notes, problems] =
      tarn::look(arguments.configs, arguments.overrides, arguments.out.empty() ? "look.html" : arguments.out);
  for (const std::string& note : notes) fmt::print("{}\n", note);
  for (const std::string& problem : std::span(problems).first(std::min(problems.size(), kMostPrinted)))
    fmt::print("would stop the training: {}\n", problem);
  fmt::print(
      "wrote {}{}\n", path_text(page),
      problems.size() > kMostPrinted ? fmt::format(", which lists more of the {} problems", problems.size()) : "");
}

void train(const Arguments& arguments) {
  using enum ExistingRun;
  Recipe recipe = make_recipe(arguments.configs, arguments.overrides);
  recipe.out = arguments.out;
  recipe.existing = arguments.resume ? Resume : arguments.overwrite ? Overwrite : Refuse;
  recipe.weights = arguments.weights;
  for (const std::string& note : recipe.notes) fmt::print(stderr, "{}\n", note);
  const Learner model = Learner::train(recipe, catch_stop_signals);
  if (const auto& scores = model.scores()) print_scores(*scores);
}

void export_model(const Arguments& arguments) {
  Learner model(load_model(arguments.model, any_device()), arguments.config());
  check_may_write(arguments.onnx, FileKind::Onnx, {find_model(arguments.model)}, model.info().config);
  arguments.decode ? model.export_decoded_onnx(arguments.onnx)
                   : model.export_onnx(arguments.onnx, {arguments.normalize});
  fmt::print("wrote {}, which takes {}\n", path_text(arguments.onnx),
             arguments.decode      ? "one image of any size, channels first, with values from 0 to 1"
             : arguments.normalize ? "raw values"
                                   : "normalised values. With --normalize, it takes raw ones");
}

void import_model(const Arguments& arguments) {
  const ImportedModel model = import_onnx(arguments.onnx, any_device(), {arguments.input});
  save_imported(model, arguments.out, arguments.overwrite);
  for (const std::string& note : model.notes) fmt::print(stderr, "note: {}\n", note);
  fmt::print("wrote {} layers to model.toml and model.safetensors in {}\n", model.network->size(),
             path_text(arguments.out));
}

}  // namespace tarn::cli
