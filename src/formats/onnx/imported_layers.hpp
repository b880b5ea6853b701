#pragma once

#include "formats/onnx/model.hpp"
#include "tarn/config.hpp"
#include "tarn/safetensors.hpp"

namespace tarn::onnx {

/// A layer of the model that an import builds.
struct ImportedLayer {
  std::string type;
  /// One sample's shape at the output.
  Shape shape;
  Setting::Table options{};
  /// Slots: indices into the imported layers.
  std::vector<size_t> inputs{};
  std::map<std::string, Array> weights{};
  /// The name that the file suggests.
  std::string name{};
  /// For "max_unpool", the slot of its pooling.
  std::optional<size_t> pool{};

  bool is(std::string_view wanted) const { return type == wanted; }
};

/// The first slots, of the type "input", stand for the inputs. A layer that a later one takes over or looks through
/// stays, unread, until `finish`.
using ImportedLayers = std::vector<ImportedLayer>;

/// A layer's options without those at their defaults. Throws if one is not valid.
Setting::Table chosen_options(const std::string& type, const Setting::Table& options);

struct ModelDefinition {
  /// The `[model]` table, with a line for each layer.
  std::string toml;
  TensorFile weights;
};

/// Names and lists the layers that the outputs depend on.
ModelDefinition finish(ImportedLayers layers, const std::vector<size_t>& outputs);

}  // namespace tarn::onnx
