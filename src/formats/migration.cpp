#include "formats/migration.hpp"

#include "formats/data_record.hpp"
#include "tarn/options.hpp"
#include "tensor/fail.hpp"

namespace tarn {
namespace {

/// The defaults that version 1 had no keys for, or that have changed since.
Setting version_1_defaults() {
  return parse_config(
      "split = 'position'\nresampling = 'low'\nexcerpt = 'loudest'\nresize = 'crop'\nunlabelled = 'background'", "");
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

void migrate_checkpoint(std::map<std::string, std::string>& metadata, const std::string& source) {
  if (!needs_migration(metadata[kCheckpointVersionKey], source)) return;
  metadata[kResumedDataKey] = version_1_defaults().str();
  for (const char* name : {"task", "data.sample_hash", "data.target_hash", "data.test_sample_hash",
                           "data.test_target_hash", "data.test_label_hash"})
    metadata.try_emplace(std::string("setting/") + name, kUnknownSetting);
}

}  // namespace tarn
