// The commands that list what this build and this machine offer.

#include <fmt/format.h>

#include "cli/commands.hpp"
#include "cli/table.hpp"
#include "system/paths.hpp"

namespace tarn::cli {
namespace {

/// Returns whether the device passed.
bool check(const DeviceOptions& options) {
  const Device device = open_device(options);
  const auto results = check_device(device);
  size_t passed = 0;
  for (const auto& [name, fault] : results) {
    if (!fault.empty()) fmt::print("  FAIL {}: {}\n", name, fault);
    passed += fault.empty() ? 1U : 0U;
  }
  fmt::print("{}: {} of {} cases agree with the reference\n", device.description(), passed, results.size());
  return passed == results.size();
}

std::string how_to_choose(const DeviceOptions& options) {
  std::string text = "backend = \"" + options.backend + '"';
  if (options.platform != 0) text += fmt::format(", platform = {}", options.platform);
  if (const int64_t index = options.index.value_or(0); index != 0) text += fmt::format(", index = {}", index);
  return text;
}

}  // namespace

void devices(const Arguments& arguments) {
  const Setting configured = arguments.config()["device"];
  std::vector<DeviceOptions> present;
  Rows rows;
  if (configured) {
    present.push_back(read_options<DeviceOptions>(configured, "[device]"));
    rows.push_back({how_to_choose(present.back()), open_device(present.back()).description()});
  } else {
    for (const auto& [options, description, problem] : find_devices()) {
      rows.push_back({how_to_choose(options), problem.empty() ? description : "missing: " + problem});
      if (problem.empty() && options.backend != "reference") present.push_back(options);
    }
  }
  print_table(rows, 2);
  if (!arguments.check) return;
  const auto passed = std::ranges::count_if(present, check);
  if (passed != std::ssize(present)) throw Error("a device disagrees with the reference");
}

void recipes(const Arguments& arguments) {
  if (!arguments.configs.empty()) {
    const ReadyRecipe* recipe = find_recipe(arguments.configs.front());
    if (recipe == nullptr)
      throw Error(path_text(arguments.configs.front()) + ": is no recipe. `tarn recipes` lists those.");
    return fmt::print("{}", recipe->text);
  }
  Rows rows;
  for (const ReadyRecipe& recipe : ready_recipes()) rows.push_back({std::string(recipe.name), recipe.summary()});
  print_table(rows, 2);
}

void layers(const Arguments& /*arguments*/) {
  for (const LayerType& type : layer_types()) {
    fmt::print("{}: {}\n", type.name, type.help);
    type.show_options([](const Schema& schema) {
      Rows rows;
      for (const Option& option : schema.options()) {
        const Setting value = option.value();
        rows.push_back({"", option.name(),
                        option.is_required() ? "required"
                        : value              ? value.str()
                                             : "-",
                        option.help()});
      }
      print_table(rows, 4);
    });
  }
}

}  // namespace tarn::cli
