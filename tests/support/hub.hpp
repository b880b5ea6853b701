#pragma once

#include "support/helpers.hpp"

namespace tarn::test {

/// Writes the two files of one of timm's models into `subfolder`, with random weights.
inline void write_hub_model(const TemporaryFolder& folder, const std::string& subfolder) {
  folder.write(subfolder + "/config.json", R"({"architecture": "resnet18", "num_classes": 1000, "global_pool": "avg",
    "pretrained_cfg": {"input_size": [3, 224, 224], "interpolation": "bicubic", "crop_pct": 0.95,
                       "mean": [0.485, 0.456, 0.406], "std": [0.229, 0.224, 0.225]}})");
  Network net(load_config({TARN_SOURCE_DIR "/configs/resnet18.toml"}));
  net.build({1, 3, 32, 32}, device(), 5);
  write_safetensors(folder / subfolder / "model.safetensors", weights_of(net));
}

}  // namespace tarn::test
