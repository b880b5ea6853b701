#include <toml++/toml.h>

#include <algorithm>

#include "config/files.hpp"
#include "system/paths.hpp"
#include "tarn/options.hpp"
#include "tensor/fail.hpp"

namespace tarn {
namespace {

constexpr uint64_t kMaxFileBytes = 16 << 20;
constexpr int kMaxDepth = 16;
constexpr size_t kMaxKeys = 8192;
constexpr const char* kTooDeep = "{}: values are nested past the limit of {} levels";

struct Source {
  std::string name;
  std::string folder;
  bool has_lines = true;

  std::string place(int64_t line) const { return has_lines ? fmt::format("{}:{}", name, line) : name; }
};

/// The last character of the string that starts at `start`.
size_t end_of_string(std::string_view text, size_t start) {
  const char quote = text[start];
  const std::string fence(text.substr(start, 3) == std::string(3, quote) ? 3 : 1, quote);
  size_t at = start + fence.size();
  while (at < text.size() && !text.substr(at).starts_with(fence)) at += quote == '"' && text[at] == '\\' ? 2U : 1U;
  return fence.size() == 1 ? at : std::min(text.find_first_not_of(quote, at), text.size()) - 1;
}

/// toml++ recurses for each part of a dotted key, with no limit of its own, so a long one must not reach it.
toml::table parse_toml(std::string_view text, const Source& source) {
  int dots = 0;
  for (size_t at = 0; at < text.size(); ++at) {
    if (text[at] == '#') at = std::min(text.find('\n', at), text.size() - 1);
    if (text[at] == ',' || text[at] == '=' || text[at] == '\n') dots = 0;
    if (text[at] == '.' && ++dots > kMaxDepth) {
      fail(kTooDeep, source.place(std::ranges::count(text.substr(0, at), '\n') + 1), kMaxDepth);
    }
    if (text[at] == '"' || text[at] == '\'') at = end_of_string(text, at);
  }
  return toml::parse(text);
}

Setting convert(const toml::node& node, const Source& source, int depth = 0) {
  const std::string place = source.place(node.source().begin.line);
  const auto located = [&](Setting::Content content) { return Setting(std::move(content), place, source.folder); };
  if (depth > kMaxDepth) fail(kTooDeep, place, kMaxDepth);
  if (const auto* table = node.as_table()) {
    if (table->size() > kMaxKeys) fail("{}: a table is limited to {} keys", place, kMaxKeys);
    Setting result = located(Setting::Table());
    for (const auto& [key, value] : *table) {
      const Setting entry = convert(value, source, depth + 1);
      if (result[key.str()]) entry.fail(fmt::format("\"{}\" is given twice, in different letter case", key.str()));
      result.set(std::string(key.str()), entry);
    }
    return result;
  }
  if (const auto* array = node.as_array()) {
    Setting::List items;
    for (const toml::node& item : *array) items.push_back(convert(item, source, depth + 1));
    return located(std::move(items));
  }
  if (const auto* value = node.as_boolean()) return located(value->get());
  if (const auto* value = node.as_integer()) return located(value->get());
  if (const auto* value = node.as_floating_point()) return located(value->get());
  if (const auto* value = node.as_string()) return located(value->get());
  fail("{}: no option takes a date or a time. Put it in quotes.", place);
}

Setting read_file(const std::filesystem::path& path) {
  if (std::error_code absent; !is_regular_file(path, absent)) {
    if (const ReadyRecipe* recipe = find_recipe(path))
      return parse_config(recipe->text, std::string(recipe->name) + ".toml");
    if (!exists(path, absent) && path_text(path) == path.stem())
      fail("{}: is no file, folder or recipe. `tarn recipes` lists those.", path_text(path));
  }
  InputFile file = open_input(path);
  if (file.size > kMaxFileBytes) fail("{}: a configuration is limited to {} MiB", path_text(path), kMaxFileBytes >> 20);
  return parse_config(std::string(std::istreambuf_iterator<char>(file.stream), {}), path);
}

Setting parse_override_value(const std::string& text, const std::string& place) {
  const Source source{place, {}, false};
  toml::table document;
  try {
    document = parse_toml("value = " + text, source);
  } catch (const std::runtime_error&) {
    return Setting(text, place);  // what is not TOML is a string
  }
  const toml::node& value = *document.get("value");
  return value.is_date() || value.is_time() || value.is_date_time() ? Setting(text, place) : convert(value, source);
}

Setting parse_override(const std::string& assignment) {
  const std::string place = "--set " + assignment;
  const size_t equals = assignment.find('=');
  if (equals == std::string::npos || equals == 0) fail("{}: expected KEY=VALUE, such as train.epochs=3", place);
  Setting setting = parse_override_value(assignment.substr(equals + 1), place);
  std::string path = assignment.substr(0, equals);
  if (std::ranges::count(path, '.') > kMaxDepth) fail(kTooDeep, place, kMaxDepth);
  while (true) {
    const size_t dot = path.rfind('.');
    setting = Setting(Setting::Table{{path.substr(dot + 1), setting}}, place);
    if (dot == std::string::npos) return setting;
    path.resize(dot);
  }
}

}  // namespace

Setting parse_config(std::string_view text, const std::filesystem::path& name) {
  const Source source{path_text(name), path_text(name.parent_path())};
  try {
    return convert(parse_toml(text, source), source);
  } catch (const toml::parse_error& error) {
    fail("{}:{}: not valid TOML in UTF-8: {}", path_text(name), error.source().begin.line, error.description());
  }
}

Setting load_config(const std::vector<std::filesystem::path>& files, const std::vector<std::string>& overrides,
                    Setting base) {
  for (const auto& file : files) base.merge(read_file(file));
  for (const auto& assignment : overrides) base.merge(parse_override(assignment));
  Schema().read(
      base, "configuration",
      {"task", "seed", "device", "data", "augment", "model", "train", "loss", "optimizer", "schedule", "predict"});
  return base;
}

uint64_t seed_of(const Setting& config) {
  const Setting& seed = config["seed"];
  if (!seed) return 0;
  if (seed.get_if<int64_t>() == nullptr) seed.fail("seed must be a whole number, got " + seed.str());
  return static_cast<uint64_t>(*seed.get_if<int64_t>());
}

}  // namespace tarn
