#include "tarn/onnx.hpp"

#include <fmt/core.h>

#include "cli/commands.hpp"
#include "tarn/devices.hpp"
#include "tarn/error.hpp"

namespace tarn::cli {
namespace {

/// Both commands only move weights, and this device is in every build.
Device any_device() { return open_device(DeviceOptions{.backend = "reference"}); }

}  // namespace

void export_model(const Arguments& arguments) {
  const std::filesystem::path path = model_file(arguments.model);
  std::error_code no_file;
  if (std::filesystem::equivalent(path, arguments.onnx, no_file)) {
    throw Error(fmt::format("{}: is the model itself. Give --onnx another file.", path.string()));
  }
  const OpenModel model = open_model(path, any_device());
  export_onnx(*model.network, model.info, arguments.onnx, {arguments.normalize});
  fmt::print("wrote {}, which takes {} values\n", arguments.onnx.string(), arguments.normalize ? "raw" : "normalised");
}

void import_model(const Arguments& arguments) {
  const ImportedModel model = import_onnx(arguments.onnx, any_device(), {arguments.input});
  save_imported(model, arguments.out, arguments.overwrite);
  fmt::print("wrote {} layers to model.toml and model.safetensors in {}\n", model.network->size(),
             arguments.out.string());
}

}  // namespace tarn::cli
