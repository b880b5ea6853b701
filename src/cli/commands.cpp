#include "cli/commands.hpp"

#include <fmt/core.h>

#include "tarn/error.hpp"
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

void check_output(const fs::path& output, const std::vector<fs::path>& inputs) {
  std::error_code absent;
  for (const fs::path& input : inputs) {
    if (!fs::equivalent(find_model(input), output, absent)) continue;
    throw Error(fmt::format("{}: is an input of this command. Write to another file.", output.string()));
  }
  if (output.has_parent_path() && !fs::is_directory(output.parent_path(), absent)) {
    throw Error(fmt::format("{}: cannot write: its folder does not exist", output.string()));
  }
}

}  // namespace tarn::cli
