#include "tarn/model_file.hpp"

#include <fmt/format.h>

#include "tensor/fail.hpp"

namespace tarn {
namespace {

constexpr const char* kVersionKey = "tarn.model_version";
constexpr const char* kConfigKey = "tarn.config";
constexpr const char* kVersion = "1";

ModelInfo info_of(const TensorFile& file, const std::filesystem::path& path) {
  const auto version = file.metadata.find(kVersionKey);
  const auto text = file.metadata.find(kConfigKey);
  if (version == file.metadata.end() || text == file.metadata.end()) {
    fail("{}: holds tensors but no Tarn model. Load it as the weights of a configuration's model.", path.string());
  }
  if (version->second != kVersion) {
    fail("{}: has format version {}, and this Tarn reads version {}", path.string(), version->second, kVersion);
  }
  ModelInfo info{.config = parse_config(text->second, path)};
  Schema schema;
  schema.add("mean", info.normalization.mean, "").required();
  schema.add("std", info.normalization.std, "").required().above(0);
  schema.add("classes", info.class_names, "");
  // The other keys are checked by the code that uses them.
  Setting own(Setting::Table(), path.string());
  for (const Option& option : schema.options()) own.set(option.name(), info.config["data"][option.name()]);
  schema.read(own, "[data]");
  return info;
}

}  // namespace

void save_model(Network& network, const ModelInfo& info, const std::filesystem::path& path) {
  if (!network.is_built()) fail("call build() before saving a model");
  Setting model;
  model.set("input", encode(std::vector(network.sample_shape().begin(), network.sample_shape().end())));
  model.merge(network.settings());
  Setting data = info.config["data"];
  data.set("mean", encode(info.normalization.mean));
  data.set("std", encode(info.normalization.std));
  if (!info.class_names.empty()) data.set("classes", encode(info.class_names));

  std::string text = fmt::format("model = {}\ndata = {}\n", model.str(), data.str());
  if (info.config["loss"]) text += fmt::format("loss = {}\n", info.config["loss"].str());
  TensorFile file = weights_of(network);
  file.metadata = {{kVersionKey, kVersion}, {kConfigKey, text}};
  write_safetensors(path, file);
}

ModelInfo read_model_info(const std::filesystem::path& path) { return info_of(read_safetensors(path), path); }

OpenModel open_model(const std::filesystem::path& path, const Device& device) {
  TensorFile file = read_safetensors(path);
  ModelInfo info = info_of(file, path);
  auto network = std::make_unique<Network>(info.config);
  network->build(network->sample_shape().batched(1), device);
  load_weights(*network, std::move(file), path.string());
  return {std::move(network), std::move(info)};
}

std::unique_ptr<Network> load_model(const std::filesystem::path& path, const Device& device) {
  return open_model(path, device).network;
}

}  // namespace tarn
