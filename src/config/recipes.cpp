// The files of configs/tasks, which are built in.
#include <algorithm>

#include "config/text.hpp"
#include "tarn/config.hpp"

namespace tarn {

std::string ReadyRecipe::summary() const {
  std::string start(text.substr(2, std::min({text.find(". "), text.find(".\n"), text.find(":\n")}) - 2));
  for (size_t at = 0; (at = start.find("\n#")) != std::string::npos;) start.erase(at, 2);
  return start;
}

std::span<const ReadyRecipe> ready_recipes() {
  static constexpr ReadyRecipe kAll[] = {
#include "recipes.inc"
#include "system/paths.hpp"
  };
  return kAll;
}

const ReadyRecipe* find_recipe(const std::filesystem::path& name) {
  const std::span<const ReadyRecipe> all = ready_recipes();
  const auto known = std::ranges::find_if(all, [&](const ReadyRecipe& recipe) {
    const std::string own(recipe.name);
    return is_one_of(path_text(name), {own, "configs/tasks/" + own + ".toml"});
  });
  return known != all.end() ? &*known : nullptr;
}

}  // namespace tarn
