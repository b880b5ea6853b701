#include <toml++/toml.h>

#include <algorithm>
#include <functional>

#include "config/files.hpp"
#include "config/spelling.hpp"
#include "tarn/options.hpp"
#include "tensor/fail.hpp"

namespace tarn {
namespace {

constexpr uint64_t kMaxFileBytes = 16 << 20;
constexpr int kMaxDepth = 16;

struct Source {
  std::string name;
  std::string folder;
  bool has_lines = true;
};

Setting convert(const toml::node& node, const Source& source, int depth = 0) {
  const std::string place =
      source.has_lines ? fmt::format("{}:{}", source.name, node.source().begin.line) : source.name;
  const auto located = [&](Setting::Content content) { return Setting(std::move(content), place, source.folder); };
  if (depth > kMaxDepth) fail("{}: values are nested past the limit of {} levels", place, kMaxDepth);
  if (const auto* table = node.as_table()) {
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
  InputFile file = open_input(path);
  if (file.size > kMaxFileBytes) fail("{}: a configuration is limited to {} MiB", path.string(), kMaxFileBytes >> 20);
  return parse_config(std::string(std::istreambuf_iterator<char>(file.stream), {}), path);
}

Setting parse_override_value(const std::string& text, const std::string& place) {
  try {
    const toml::table document = toml::parse("value = " + text);
    const toml::node& value = *document.get("value");
    if (!value.is_date() && !value.is_time() && !value.is_date_time()) return convert(value, {place, {}, false});
  } catch (const toml::parse_error&) {  // NOLINT(bugprone-empty-catch): what is not TOML is a string
  }
  return Setting(text, place);
}

Setting parse_override(const std::string& assignment) {
  const std::string place = "--set " + assignment;
  const size_t equals = assignment.find('=');
  if (equals == std::string::npos || equals == 0) fail("{}: expected KEY=VALUE, such as train.epochs=3", place);
  Setting setting = parse_override_value(assignment.substr(equals + 1), place);
  std::string path = assignment.substr(0, equals);
  while (true) {
    const size_t dot = path.rfind('.');
    setting = Setting(Setting::Table{{path.substr(dot + 1), setting}}, place);
    if (dot == std::string::npos) return setting;
    path.resize(dot);
  }
}

}  // namespace

Setting parse_config(std::string_view text, const std::filesystem::path& name) {
  try {
    return convert(toml::parse(text), {name.string(), name.parent_path().string()});
  } catch (const toml::parse_error& error) {
    fail("{}:{}: not valid TOML in UTF-8: {}", name.string(), error.source().begin.line, error.description());
  }
}

Setting load_config(const std::vector<std::filesystem::path>& files, const std::vector<std::string>& overrides,
                    Setting base) {
  for (const auto& file : files) base.merge(read_file(file));
  for (const auto& assignment : overrides) base.merge(parse_override(assignment));
  Schema().read(base, "configuration",
                {"seed", "device", "data", "augment", "model", "train", "loss", "optimizer", "schedule"});
  return base;
}

uint64_t seed_of(const Setting& config) {
  const Setting& seed = config["seed"];
  if (!seed) return 0;
  if (seed.get_if<int64_t>() == nullptr) seed.fail("seed must be a whole number, got " + seed.str());
  return static_cast<uint64_t>(*seed.get_if<int64_t>());
}

}  // namespace tarn
