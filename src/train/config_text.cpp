// A run's configuration as a file to edit.
#include <fmt/format.h>

#include "config/text.hpp"
#include "formats/content_hash.hpp"
#include "system/paths.hpp"
#include "train/choice.hpp"

namespace tarn {
namespace {

/// The first line stands for the others, so that an edit shows.
std::string with_heading(std::string_view body) {
  return fmt::format("# The whole configuration of this run. Edit it, and give it to `tarn train`. ({:08x})\n{}",
                     static_cast<uint32_t>(content_hash(std::as_bytes(std::span(body)))), body);
}

std::string entry_text(const std::string& key, const Setting& value) {
  const auto* word = value.get_if<std::string>();
  const bool is_path =
      is_one_of(key, {"path", "test_path", "targets", "test_targets", "labels_path", "test_labels_path", "cache"});
  if (word != nullptr && !word->empty()) {
    const std::filesystem::path path = std::filesystem::path(value.folder()) / *word;
    if (is_path || (key == "pretrained" && is_folder(path)))
      return fmt::format("{} = {}\n", key, encode(absolute_path(path)).str());
  }
  const auto* items = value.get_if<Setting::List>();
  if (items == nullptr || items->size() < 2 || items->front().get_if<Setting::Table>() == nullptr)
    return fmt::format("{} = {}\n", key, value.str());
  std::string text = key + " = [\n";
  for (const Setting& item : *items) text += fmt::format("  {},\n", item.str());
  return text + "]\n";
}

}  // namespace

std::string config_text(const Recipe& recipe) {
  std::string top;
  std::string tables;
  for (const std::string& note : recipe.notes) top += is_utf8(note) ? "# " + spreadsheet_safe(note) + '\n' : "";
  const auto* all = recipe.config.get_if<Setting::Table>();
  for (const auto& [name, setting] : all != nullptr ? *all : Setting::Table()) {
    const auto* table = setting.get_if<Setting::Table>();
    if (table == nullptr) {
      top += setting ? entry_text(name, setting) : "";
      continue;
    }
    tables += fmt::format("\n[{}]\n", name);
    for (const auto& [key, value] : *table) tables += value ? entry_text(key, value) : "";
  }
  return with_heading(top + tables);
}

bool is_unedited_config(std::string_view text) { return text == with_heading(text.substr(text.find('\n') + 1)); }

}  // namespace tarn
