// docs/reference/layers.md is written from the registry.

#include <fmt/format.h>

#include <cstdlib>
#include <fstream>

#include "support/helpers.hpp"

namespace tarn::test {
namespace {

constexpr const char* kIntroduction = R"(# Layers

<!-- Written from the registry by: TARN_UPDATE_DOCS=1 build/tests/layers_tests -->

These are the types that `model.layers` can name; `tarn layers` prints the same. Options, their defaults and the initial
weights are PyTorch's. The input channels and the number of spatial axes, 1 to 3, follow from the input, so one `conv`
stands for `Conv1d`, `Conv2d` and `Conv3d`. In C++, `max_pool` is `tarn::MaxPool`, and so on.

[configuration.md](configuration.md#model) shows how layers are named and wired, and [pooling.md](pooling.md) has the
exact rules of pooling. A program can add types: see [examples/custom_layer.cpp](../../examples/custom_layer.cpp).

| Type | What it computes |
| --- | --- |
)";

/// Markdown would read the stars of a formula as emphasis.
std::string plain(std::string_view text) {
  std::string result;
  for (const char letter : text)
    result += letter == '*' || letter == '|' ? std::string{'\\', letter} : std::string{letter};
  return result;
}

std::string row_of(const Option& option) {
  const Setting value = option.value();
  std::string help = plain(option.help());
  if (!option.choices().empty()) help = fmt::format("`{}`. {}", fmt::join(option.choices(), "`, `"), help);
  const std::string fallback = option.is_required() ? "required" : value ? "`" + value.str() + "`" : "none";
  return fmt::format("| `{}` | {} | {} |\n", option.name(), fallback, help);
}

std::string reference_page(const std::vector<LayerType>& types) {
  std::string overview;
  std::string sections;
  for (const LayerType& type : types) {
    std::string rows;
    type.show_options([&](const Schema& schema) {
      for (const Option& option : schema.options()) rows += row_of(option);
    });
    const std::string name = "`" + type.name + "`";
    overview +=
        fmt::format("| {} | {} |\n", rows.empty() ? name : fmt::format("[{}](#{})", name, type.name), plain(type.help));
    if (!rows.empty())
      sections += fmt::format("\n## {}\n\n| Option | Default | Meaning |\n| --- | --- | --- |\n{}", name, rows);
  }
  return kIntroduction + overview + "\nThe types without a link have no options.\n" + sections;
}

}  // namespace

TEST_CASE("docs/reference/layers.md says what the registry says") {
  std::vector<LayerType> types = layer_types();
  std::erase_if(types, [](const LayerType& type) { return type.name == "gain"; });  // another test registers it
  const std::string page = reference_page(types);
  const std::filesystem::path path = TARN_SOURCE_DIR "/docs/reference/layers.md";
  if (std::getenv("TARN_UPDATE_DOCS") != nullptr) std::ofstream(path, std::ios::binary) << page;
  const bool current = read_file(path) == page;
  CHECK_MESSAGE(current,
                "docs/reference/layers.md is stale. Write it again with: TARN_UPDATE_DOCS=1 build/tests/layers_tests");
}

}  // namespace tarn::test
