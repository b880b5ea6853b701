#include "cli/commands.hpp"

#include "tarn/model_file.hpp"

namespace tarn::cli {

namespace fs = std::filesystem;

Setting Arguments::config_or_model() const {
  const fs::path first = find_model(configs.front());
  if (first.extension() != ".safetensors") return config();
  const std::vector<fs::path> others(configs.begin() + 1, configs.end());
  Setting merged = load_config(others, overrides, read_model_info(first).config);
  if (const Setting given = load_config(others, overrides); given["loss"]) merged.set("loss", given["loss"]);
  return merged;
}

}  // namespace tarn::cli
