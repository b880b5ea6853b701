#pragma once

#include "tarn/model_file.hpp"

/// The keys of `[data]` that say where a run's data lies and what it was trained on. People hand model files on, so
/// these stay in the run's folder, in a record beside the model.
namespace tarn {

constexpr const char* kDataRecordName = "data_record.safetensors";
/// In a checkpoint's metadata: the run's `Data::inherited`.
constexpr const char* kResumedDataKey = "tarn.data";

Setting without_private_keys(const Setting& data);

/// Writes the private keys of `data` into `folder`.
void write_data_record(const std::filesystem::path& folder, const Setting& data);

/// The keys of `[data]` that a ModelInfo has members for, to read them and to write them.
Schema preprocessing_schema(ModelInfo& info);
Setting::Table preprocessing_table(const ModelInfo& info);

/// What `save_model` writes.
TensorFile model_content(Layer& model, const ModelInfo& info, const std::filesystem::path& path);

}  // namespace tarn
