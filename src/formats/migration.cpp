#include "formats/migration.hpp"

#include <algorithm>

#include "formats/data_record.hpp"
#include "formats/output_files.hpp"
#include "tarn/options.hpp"
#include "tensor/fail.hpp"

namespace tarn {
namespace {

/// The defaults that version 1 had no keys for, or that have changed since.
Setting version_1_defaults() {
  return parse_config(
      "split = 'position'\nresampling = 'low'\nexcerpt = 'loudest'\nresize = 'crop'\nunlabelled = 'background'", "");
}

/// Version 1 spelled out a pretrained ResNet layer by layer, and counted those in the numbers that name the head's.
void migrate_pretrained(TensorFile& checkpoint, Setting& data, const std::filesystem::path& source) {
  const std::string layers = "setting/model.layers";
  std::vector<std::string> names;
  for (std::string key; checkpoint.metadata.contains(key = fmt::format("{}.{}.name", layers, names.size()));)
    names.push_back(checkpoint.metadata[key]);
  const auto first_sum = std::ranges::find(names, R"("layer1.0.add1")");
  if (first_sum == names.end()) return;
  const auto head =
      std::find_if_not(first_sum, names.end(), [](const std::string& name) { return name.starts_with("\"layer"); });
  std::map<std::string, Array> arrays;
  for (auto& [name, array] : checkpoint.arrays) {
    std::string path = "/" + name;
    for (auto layer = head; layer != names.end(); ++layer) {
      const std::string number = fmt::format("/{}.", layer - names.begin());
      if (const size_t at = ("/" + name).find(number); at != std::string::npos)
        path.replace(at, number.size(), fmt::format("/{}.", layer - head));
    }
    arrays[path.substr(1)] = std::move(array);
  }
  checkpoint.arrays = std::move(arrays);
  std::erase_if(checkpoint.metadata, [&](const auto& entry) { return entry.first.starts_with(layers); });
  checkpoint.metadata[layers] = kUnknownSetting;

  // Only the run's model says how its images were resized. Until there is one, assume the recipes' weights.
  const std::filesystem::path model = source.parent_path() / "model.safetensors";
  const Setting saved = holds_tensors(model, kModelVersionKey)
                            ? read_model_info(model).config["data"]
                            : parse_config("interpolation = 'bicubic'\ncrop_fraction = 0.95", "");
  for (const char* key : {"interpolation", "crop_fraction"}) {
    if (saved[key]) data.set(key, saved[key]);
  }
}

}  // namespace

bool needs_migration(const std::string& version, const std::string& source) {
  if (version != "1" && version != kFormatVersion)
    fail("{}: has format version {}, and this Tarn reads versions 1 to {}", source, version, kFormatVersion);
  return version != kFormatVersion;
}

void migrate_model(ModelInfo& info) {
  if (!info.config["data"]["path"]) return;
  Setting data = version_1_defaults();
  data.set("split_of", encode(int64_t{0}));
  data.merge(info.config["data"]);
  info.config.set("data", data);
}

void migrate_checkpoint(TensorFile& checkpoint, const std::string& source) {
  std::map<std::string, std::string>& metadata = checkpoint.metadata;
  if (!needs_migration(metadata[kCheckpointVersionKey], source)) return;
  Setting data = version_1_defaults();
  migrate_pretrained(checkpoint, data, source);
  // The classes of boxes were sorted by name.
  const std::filesystem::path model = std::filesystem::path(source).parent_path() / "model.safetensors";
  if (metadata.contains("setting/loss.box_weight") && holds_tensors(model, kModelVersionKey))
    data.set("classes", encode(read_model_info(model).class_names));
  metadata[kResumedDataKey] = data.str();
  for (const char* name : {"task", "data.sample_hash", "data.target_hash", "data.test_sample_hash",
                           "data.test_target_hash", "data.test_label_hash"})
    metadata.try_emplace(std::string("setting/") + name, kUnknownSetting);
}

}  // namespace tarn
