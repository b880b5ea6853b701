#pragma once

#include "tarn/backbones.hpp"
#include "tarn/model_file.hpp"

namespace tarn {

/// One of timm's models, as the Hugging Face hub keeps it.
struct HubModel {
  /// `name` is a folder or a name in the hub's cache. Reads its `config.json`.
  explicit HubModel(const Setting& name);

  std::filesystem::path weights;
  /// Not built yet.
  std::shared_ptr<Backbone> backbone;
  /// Those of its own classifier, which it may lack.
  int64_t classes = 0;
  std::vector<std::string> class_names;
  Normalization normalization;
  /// The `model.input` and the keys of `[data]` that it was trained with.
  Setting defaults;
};

/// Whether a path that was given as a model means one of those.
bool is_hub_model(const std::filesystem::path& path);

/// That model whole, with its own classifier. `model.input` in `config` replaces its size.
LoadedModel load_hub_model(const std::filesystem::path& path, const Device& device, const Setting& config);

/// Whether `model.pretrained` finds its files.
bool has_hub_model(const Setting& name);

}  // namespace tarn
