#pragma once

#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "tarn/model_file.hpp"

/// Models to and from ONNX. In a build without the ONNX library, exporting and importing throw.
namespace tarn {

struct OnnxExportOptions {
  /// Whether the graph subtracts the mean and divides by the deviation itself.
  bool normalize = false;
};

/// The ONNX file of a built model's inference, for any batch size and, where the model allows, any spatial
/// sizes. Throws, naming the layer, if one has no ONNX form.
std::vector<std::byte> to_onnx(Layer& model, const ModelInfo& info = {}, const OnnxExportOptions& options = {});

/// Writes that file. It takes the place of an existing one only once it is whole.
void export_onnx(Layer& model, const ModelInfo& info, const std::filesystem::path& path,
                 const OnnxExportOptions& options = {});

struct OnnxImportOptions {
  /// One sample's shape, channels first, for a file that leaves it open.
  std::vector<int64_t> input{};
};

struct ImportedModel {
  /// Built, with its weights.
  std::unique_ptr<Network> network;
  ModelInfo info;
  /// The network as a configuration file.
  std::string toml;
  /// The files that it was read from.
  std::vector<std::filesystem::path> sources{};
  /// What the import decided that the user should know.
  std::vector<std::string> notes{};
};

/// Reads an ONNX file, and any weights that it keeps in files beside it. Throws, naming the node, at anything that
/// Tarn's layers cannot express.
ImportedModel import_onnx(const std::filesystem::path& path, const Device& device,
                          const OnnxImportOptions& options = {});

/// The same for a file's content, which must hold all its weights.
ImportedModel from_onnx(std::span<const std::byte> bytes, const Device& device, const OnnxImportOptions& options = {});

/// Writes `model.toml` and `model.safetensors` into `folder`. Throws if either exists, unless `overwrite`, and
/// in any case if it is one of the model's sources or belongs to a training run. Neither changes unless both can be
/// written.
void save_imported(const ImportedModel& model, const std::filesystem::path& folder, bool overwrite = false);

}  // namespace tarn
