// A ModelInfo as the metadata of an ONNX file.

#include "formats/data_record.hpp"
#include "formats/onnx/model.hpp"
#include "tensor/fail.hpp"

namespace tarn::onnx {

// A TOML list of numbers or strings, as Setting writes it, is JSON too.
void write_metadata(const Metadata& metadata, Model& model) {
  const ModelInfo& info = metadata.info;
  model.metadata["tarn.input"] = metadata.normalizes ? "raw" : "normalized";
  for (const auto& [key, value] : preprocessing_table(info)) model.metadata["tarn." + key] = value.str();
  if (!metadata.samples.empty()) model.metadata["tarn.shapes"] = encode(metadata.samples).str();
  if (info.config["task"]) model.metadata["tarn.task"] = info.config["task"].str();
  if (info.calibration) model.metadata["tarn.calibration"] = info.calibration.str();
  for (const std::string table : {"data", "loss"}) {
    const Setting shown = without_private_keys(info.config[table]);
    const auto* entries = shown.get_if<Setting::Table>();
    if (entries == nullptr) continue;
    Setting::Table rest = *entries;
    for (const char* key : {"mean", "std", "classes"}) {  // they have keys of their own
      std::erase_if(rest, [&](const auto& entry) { return entry.key == key; });
    }
    if (!rest.empty()) model.metadata["tarn." + table] = Setting(std::move(rest)).str();
  }
}

std::optional<Metadata> read_metadata(const Model& model) {
  const auto input = model.metadata.find("tarn.input");
  if (input == model.metadata.end()) return std::nullopt;
  const auto entry = [&](const std::string& key) {
    const auto text = model.metadata.find("tarn." + key);
    return text == model.metadata.end() ? Setting() : parse_config("value = " + text->second, text->first)["value"];
  };
  Metadata metadata{.info = {}, .normalizes = input->second == "raw"};
  ModelInfo& info = metadata.info;
  Schema schema = preprocessing_schema(info);
  schema.add("shapes", metadata.samples, "").at_least(1);
  std::string task;
  schema.add("task", task, "");
  Setting given;
  for (const Option& option : schema.options()) given.set(option.name(), entry(option.name()));
  schema.read(given, "the metadata");
  if (info.normalization.mean.empty() || info.normalization.std.empty()) fail("the metadata's mean or std is empty");
  if (!task.empty()) info.config.set("task", encode(task));
  info.calibration = entry("calibration");
  for (const std::string table : {"data", "loss"}) {
    const Setting value = entry(table);
    if (!value) continue;
    // It goes into the model file as text, which must read back the same.
    const bool is_table = value.get_if<Setting::Table>() != nullptr;
    if (!is_table || parse_config("value = " + value.str(), "tarn." + table)["value"].str() != value.str()) {
      value.fail("must be a table with plain keys");
    }
    info.config.set(table, value);
  }
  return metadata;
}

}  // namespace tarn::onnx
