#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "tarn/network.hpp"
#include "tarn/weights.hpp"

namespace tarn {

/// Raw values become `(x - mean) / std`. Each list has one entry, or one per channel.
struct Normalization {
  std::vector<double> mean{0.0};
  std::vector<double> std{1.0};
};

/// What a model file says beside its weights.
struct ModelInfo {
  Normalization normalization{};
  std::vector<std::string> class_names{};
  /// Configuration to keep with the model: its `task`, `[loss]` and `[data]`.
  Setting config{};
  /// For saving, in place of that `task`. With none of these three, it is "raw".
  std::string task{};
  /// What `Task::calibrate` gave.
  Setting calibration{};
};

/// The task that asks nothing of a model, and gives its outputs as they are.
inline constexpr const char* kRawTask = "raw";

/// Writes all that `load_model` needs into one safetensors file, without the paths of the data. Throws if that would
/// replace a file that is no model. Types that are not registered are saved as they run in inference, so any program
/// opens the file.
void save_model(Layer& model, const ModelInfo& info, const std::filesystem::path& path);

/// The file that a path means: itself, or the `model.safetensors` in a folder. All that read a model or its weights
/// take either.
std::filesystem::path find_model(const std::filesystem::path& path);

/// Reads what a model file says, and not its weights. `config` includes the `[model]` table.
ModelInfo read_model_info(const std::filesystem::path& path);

/// The `Data::inherited` of the run that saved a checkpoint. To resume, its data must be read with these keys again.
Setting read_resumed_data(const std::filesystem::path& checkpoint);

enum class FileKind : uint8_t { Safetensors, Onnx, Page };

/// For a program that is about to write a file: throws if that would replace one of `inputs`, the data that `config`
/// names, a model or another file of a run, or a file of another kind. Files are compared through links.
void check_may_write(const std::filesystem::path& path, FileKind kind, const std::vector<std::filesystem::path>& inputs,
                     const Setting& config);

struct LoadedModel {
  /// Built, with its weights.
  std::unique_ptr<Network> network;
  ModelInfo info;
};

/// `path` may also name a model of pretrained.hpp, whose size a `model.input` in `config` replaces.
LoadedModel load_model(const std::filesystem::path& path, const Device& device, const Setting& config = {});
/// The same from a file's content. Errors name `source`.
LoadedModel load_model(TensorFile content, const std::string& source, const Device& device);

}  // namespace tarn
