#pragma once

#include "tarn/model_file.hpp"

/// Brings the content of older files to the present format version. Nothing else knows of older versions.
namespace tarn {

/// Of models and of checkpoints.
constexpr const char* kFormatVersion = "2";
constexpr const char* kModelVersionKey = "tarn.model_version";
constexpr const char* kCheckpointVersionKey = "tarn.checkpoint_version";
/// In a checkpoint: a setting, or a table of them, that its version did not record.
constexpr const char* kUnknownSetting = "?";

/// Throws, naming `source`, for a version that is not known.
bool needs_migration(const std::string& version, const std::string& source);

void migrate_model(ModelInfo& info);
/// Leaves one of the present version as it is.
void migrate_checkpoint(TensorFile& checkpoint, const std::string& source);

}  // namespace tarn
