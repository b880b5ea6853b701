#pragma once

#include <filesystem>

#include "tarn/backbones.hpp"
#include "tarn/model_file.hpp"

/// timm's trained models, by a name such as "timm/resnet18.a1_in1k" in the Hugging Face hub's cache, or by a folder
/// with their `config.json` and `model.safetensors`. If the files are not there, the error says how to fetch them.
namespace tarn {

struct PretrainedBackbone {
  /// Built, with its weights.
  std::shared_ptr<Backbone> layers;
  /// What it expects of pixels that run from 0 to 1.
  Normalization normalization;
};

PretrainedBackbone load_backbone(const std::string& name, const Device& device);

/// A configuration in which `model.pretrained`, if it is there, has become layers and preprocessing.
struct Pretrained {
  /// Throws if the file has a tensor that is neither the backbone's nor a head's.
  explicit Pretrained(Setting given);

  /// Gives the network that is built from `config` its weights. A classifier of another size starts at zero. Returns a
  /// line that says what was loaded; nothing without `model.pretrained`.
  std::string load_into(Layer& network) const;

  Setting config;
  /// Empty without `model.pretrained`.
  std::filesystem::path weights;

 private:
  std::vector<std::string> backbone_;
  /// The name of timm's own head, unless a list replaces it.
  std::string classifier_;
};

/// `fetch` is called with the name of a model of timm's that is not in the hub's cache, to put it there. Tarn itself
/// downloads nothing.
void set_model_fetcher(void (*fetch)(const std::string& name));

}  // namespace tarn
