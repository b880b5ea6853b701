#include "tarn/model_file.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "config/text.hpp"
#include "formats/data_record.hpp"
#include "formats/hub.hpp"
#include "formats/migration.hpp"
#include "formats/model_table.hpp"
#include "formats/output_files.hpp"
#include "layers/built_in.hpp"
#include "system/paths.hpp"
#include "tensor/fail.hpp"

namespace tarn {
namespace {

constexpr const char* kCalibrationKey = "tarn.calibration";
constexpr const char* kConfigKey = "tarn.config";

constexpr std::array<std::string_view, 8> kPrivateKeys{"path",    "test_path",    "labels_path", "test_labels_path",
                                                       "targets", "test_targets", "cache",       "trained_on"};

/// What training has measured of the data, and a model keeps.
std::string signature_of(const Setting& data) { return data["trained_range"].str() + data["split_hash"].str(); }

/// Adds the private keys to a model's `config`, if the record in `folder` is for that model's data.
void add_data_record(const std::filesystem::path& folder, Setting& config) {
  const std::filesystem::path path = folder / kDataRecordName;
  if (std::error_code absent; !std::filesystem::exists(path, absent)) return;
  TensorFile record = read_safetensors(path);
  if (record.metadata["tarn.record_of"] != signature_of(config["data"])) return;
  Setting data = config["data"];
  for (const auto& [key, array] : record.arrays) {
    const std::span<const std::byte> bytes = array.bytes();
    data.set(key, Setting(std::string(reinterpret_cast<const char*>(bytes.data()), bytes.size()), path_text(path)));
  }
  config.set("data", std::move(data));
}

ModelInfo info_of(const std::map<std::string, std::string>& metadata, const std::filesystem::path& path) {
  const auto version = metadata.find(kModelVersionKey);
  const auto text = metadata.find(kConfigKey);
  if (version == metadata.end() || text == metadata.end()) {
    fail("{}: holds tensors but no Tarn model. Load it as the weights of a configuration's model.", path_text(path));
  }
  const bool is_old = needs_migration(version->second, path_text(path));
  ModelInfo info{.config = parse_config(text->second, path)};
  const Schema schema = preprocessing_schema(info);
  // The other keys are checked by the code that uses them.
  Setting own(Setting::Table(), path_text(path));
  for (const Option& option : schema.options()) own.set(option.name(), info.config["data"][option.name()]);
  schema.read(own, "[data]");
  if (metadata.contains(kCalibrationKey))
    info.calibration = parse_config("value = " + metadata.at(kCalibrationKey), path)["value"];
  if (is_old) migrate_model(info);
  return info;
}

}  // namespace

Setting without_private_keys(const Setting& data) {
  if (data.get_if<Setting::Table>() == nullptr) return data;
  Setting::Table rest = *data.get_if<Setting::Table>();
  std::erase_if(rest, [](const Setting::Entry& entry) { return std::ranges::count(kPrivateKeys, entry.key) > 0; });
  return Setting(std::move(rest), data.place(), data.folder());
}

// A record holds each key as a tensor of bytes, since a path need not be text.
void write_data_record(const std::filesystem::path& folder, const Setting& data) {
  TensorFile record{{}, {{"tarn.record_of", signature_of(data)}}};
  for (const std::string_view key : kPrivateKeys) {
    if (const auto* text = data[key].get_if<std::string>())
      record.arrays.emplace(key, Array({std::ssize(*text)}, DType::UInt8, std::as_bytes(std::span(*text))));
  }
  write_safetensors(folder / kDataRecordName, record);
}

Schema preprocessing_schema(ModelInfo& info) {
  Schema schema;
  schema.add("mean", info.normalization.mean, "").required();
  schema.add("std", info.normalization.std, "").required().above(0);
  schema.add("classes", info.class_names, "");
  return schema;
}

Setting::Table preprocessing_table(const ModelInfo& info) {
  Setting::Table table{{"mean", encode(info.normalization.mean)}, {"std", encode(info.normalization.std)}};
  if (!info.class_names.empty()) table.push_back({"classes", encode(info.class_names)});
  return table;
}

TensorFile model_content(Layer& model, const ModelInfo& info, const std::filesystem::path& path) {
  ModelTable described = describe_model(model, is_registered);
  Setting data = without_private_keys(info.config["data"]);
  for (const auto& [key, value] : preprocessing_table(info)) data.set(key, value);
  Setting task = info.task.empty() ? info.config["task"] : encode(info.task);
  if (!task && !info.config && info.class_names.empty()) task = encode(std::string(kRawTask));
  std::string text = fmt::format("model = {}\ndata = {}\n", described.table.str(), data.str());
  for (const char* table : {"loss", "predict"}) {
    if (info.config[table]) text += fmt::format("{} = {}\n", table, info.config[table].str());
  }
  if (task) text += fmt::format("task = {}\n", task.str());
  if (!is_utf8(text)) fail("{}: a name in the model is not UTF-8, so the file could not be opened", path_text(path));
  TensorFile file = weights_of(model);
  file.arrays.merge(described.constants);
  file.metadata = {{kModelVersionKey, kFormatVersion}, {kConfigKey, text}};
  if (info.calibration) file.metadata[kCalibrationKey] = info.calibration.str();
  return file;
}

void save_model(Layer& model, const ModelInfo& info, const std::filesystem::path& path) {
  if (!is_vacant(path) && !holds_tensors(path, kModelVersionKey))
    fail("{}: is no Tarn model, and saving would replace it. Choose another file.", path_text(path));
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
  TensorFile file{{}, read_safetensors_metadata(checkpoint)};
  migrate_checkpoint(file, path_text(checkpoint));
  return parse_config("data = " + file.metadata[kResumedDataKey], checkpoint)["data"];
}

LoadedModel load_model(const std::filesystem::path& path, const Device& device, const Setting& config) {
  if (is_hub_model(path)) return load_hub_model(path, device, config);
  const std::filesystem::path file = find_model(path);
  LoadedModel model = load_model(read_safetensors(file), path_text(file), device);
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
