#include <fmt/core.h>

#include "cli/commands.hpp"

namespace tarn::cli {
namespace {

/// Both commands only move weights, and this device is in every build.
Device any_device() { return open_device(DeviceOptions{.backend = "reference"}); }

}  // namespace

void export_model(const Arguments& arguments) {
  Learner(load_model(arguments.model, any_device())).export_onnx(arguments.onnx, {arguments.normalize});
  fmt::print("wrote {}, which takes {} values\n", arguments.onnx.string(), arguments.normalize ? "raw" : "normalised");
}

void import_model(const Arguments& arguments) {
  const ImportedModel model = import_onnx(arguments.onnx, any_device(), {arguments.input});
  save_imported(model, arguments.out, arguments.overwrite);
  for (const std::string& note : model.notes) fmt::print(stderr, "note: {}\n", note);
  fmt::print("wrote {} layers to model.toml and model.safetensors in {}\n", model.network->size(),
             arguments.out.string());
}

}  // namespace tarn::cli
