#pragma once

#include <fmt/format.h>

#include "support/helpers.hpp"

namespace tarn::test {

/// The config.json of one of timm's models, without the keys that Tarn passes over.
inline std::string hub_config(const std::string& architecture, const std::string& more = R"("num_classes": 10)") {
  return fmt::format(R"({{"architecture": "{}", {},
    "pretrained_cfg": {{"input_size": [3, 48, 48], "interpolation": "bicubic", "crop_pct": 0.95,
                        "mean": [0.485, 0.456, 0.406], "std": [0.229, 0.224, 0.225]}}}})",
                     architecture, more);
}

/// Writes the two files of one of timm's models into `subfolder`, with random weights and ten classes.
inline void write_hub_model(const TemporaryFolder& folder, const std::string& subfolder,
                            const std::string& architecture = "resnet18") {
  folder.write(subfolder + "/config.json", hub_config(architecture));
  Backbone backbone(architecture);
  const int64_t features = backbone.build({1, 3, 32, 32}, device(), 5).channels();
  TensorFile file = weights_of(backbone);
  file.arrays[backbone.classifier() + ".weight"] = random_array({10, features});
  file.arrays[backbone.classifier() + ".bias"] = random_array({10});
  write_safetensors(folder / subfolder / "model.safetensors", file);
}

}  // namespace tarn::test
