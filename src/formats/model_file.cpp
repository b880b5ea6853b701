#include "tarn/model_file.hpp"

#include <fmt/format.h>

#include "config/spelling.hpp"
#include "formats/data_record.hpp"
#include "formats/migration.hpp"
#include "formats/model_table.hpp"
#include "layers/built_in.hpp"
#include "tensor/fail.hpp"

namespace tarn {
namespace {

constexpr const char* kVersionKey = "tarn.model_version";
constexpr const char* kCalibrationKey = "tarn.calibration";
constexpr const char* kConfigKey = "tarn.config";

ModelInfo info_of(const std::map<std::string, std::string>& metadata, const std::filesystem::path& path) {
  const auto version = metadata.find(kVersionKey);
  const auto text = metadata.find(kConfigKey);
  if (version == metadata.end() || text == metadata.end()) {
    fail("{}: holds tensors but no Tarn model. Load it as the weights of a configuration's model.", path.string());
  }
  const bool is_old = needs_migration(version->second, path);
  ModelInfo info{.config = parse_config(text->second, path)};
  Schema schema;
  schema.add("mean", info.normalization.mean, "").required();
  schema.add("std", info.normalization.std, "").required().above(0);
  schema.add("classes", info.class_names, "");
  // The other keys are checked by the code that uses them.
  Setting own(Setting::Table(), path.string());
  for (const Option& option : schema.options()) own.set(option.name(), info.config["data"][option.name()]);
  schema.read(own, "[data]");
  if (metadata.contains(kCalibrationKey))
    info.calibration = parse_config("value = " + metadata.at(kCalibrationKey), path)["value"];
  if (is_old) migrate_model(info);
  return info;
}

/// An empty file is how programs reserve a temporary name.
bool may_replace(const std::filesystem::path& path) try {
  std::error_code absent;
  return !is_regular_file(path, absent) || is_empty(path, absent) ||
         read_safetensors_metadata(path).contains(kVersionKey);
} catch (const Error&) {
  return false;
}

}  // namespace

TensorFile model_content(Layer& model, const ModelInfo& info, const std::filesystem::path& path) {
  ModelTable described = describe_model(model, is_registered);
  Setting data = without_private_keys(info.config["data"]);
  data.set("mean", encode(info.normalization.mean));
  data.set("std", encode(info.normalization.std));
  if (!info.class_names.empty()) data.set("classes", encode(info.class_names));
  Setting task = info.task.empty() ? info.config["task"] : encode(info.task);
  if (!task && !info.config && info.class_names.empty()) task = encode(std::string(kRawTask));
  std::string text = fmt::format("model = {}\ndata = {}\n", described.table.str(), data.str());
  if (info.config["loss"]) text += fmt::format("loss = {}\n", info.config["loss"].str());
  if (task) text += fmt::format("task = {}\n", task.str());
  if (!is_utf8(text)) fail("{}: a name in the model is not UTF-8, so the file could not be opened", path.string());
  TensorFile file = weights_of(model);
  file.arrays.merge(described.constants);
  file.metadata = {{kVersionKey, kFormatVersion}, {kConfigKey, text}};
  if (info.calibration) file.metadata[kCalibrationKey] = info.calibration.str();
  return file;
}

void save_model(Layer& model, const ModelInfo& info, const std::filesystem::path& path) {
  if (!may_replace(path))
    fail("{}: is no Tarn model, and saving would replace it. Choose another file.", path.string());
  write_safetensors(path, model_content(model, info, path));
}

std::filesystem::path find_model(const std::filesystem::path& path) {
  std::error_code no_folder;
  return std::filesystem::is_directory(path, no_folder) ? path / "model.safetensors" : path;
}

ModelInfo read_model_info(const std::filesystem::path& path) {
  const std::filesystem::path file = find_model(path);
  ModelInfo info = info_of(read_safetensors_metadata(file), file);
  add_data_record(file.parent_path(), info.config);
  return info;
}

Setting read_resumed_data(const std::filesystem::path& checkpoint) {
  std::map<std::string, std::string> metadata = read_safetensors_metadata(checkpoint);
  migrate_checkpoint(metadata, checkpoint);
  return parse_config("data = " + metadata[kResumedDataKey], checkpoint)["data"];
}

LoadedModel load_model(const std::filesystem::path& path, const Device& device) {
  const std::filesystem::path file = find_model(path);
  LoadedModel model = load_model(read_safetensors(file), file, device);
  add_data_record(file.parent_path(), model.info.config);
  return model;
}

LoadedModel load_model(TensorFile content, const std::string& source, const Device& device) {
  ModelInfo info = info_of(content.metadata, source);
  auto network = std::make_unique<Network>(info.config);
  network->build(network->sample_shape().batched(1), device);
  load_weights(*network, std::move(content), source);
  return {std::move(network), std::move(info)};
}

}  // namespace tarn
