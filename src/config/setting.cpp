#include <fmt/format.h>

#include <algorithm>

#include "config/text.hpp"
#include "tarn/config.hpp"
#include "tarn/error.hpp"

namespace tarn {
namespace {

auto has_key(std::string_view key) {
  return [key](const Setting::Entry& entry) { return equal_ignoring_case(entry.key, key); };
}

std::string to_toml(std::monostate /*absent*/) { return "nothing"; }
std::string to_toml(bool value) { return value ? "true" : "false"; }
std::string to_toml(int64_t value) { return std::to_string(value); }

std::string to_toml(double value) {
  const std::string text = fmt::format("{}", value);
  return text.find_first_not_of("-0123456789") == std::string::npos ? text + ".0" : text;
}

std::string to_toml(const std::string& value) {
  std::string text = "\"";
  for (const char c : value) {
    const bool plain = static_cast<unsigned char>(c) >= ' ' && c != '"' && c != '\\' && c != '\x7f';
    text += plain ? std::string(1, c) : fmt::format("\\u{:04x}", static_cast<int>(c));
  }
  return text + '"';
}

std::string to_toml(const Setting::List& list) {
  std::vector<std::string> items;
  for (const Setting& item : list) items.push_back(item.str());
  return fmt::format("[{}]", fmt::join(items, ", "));
}

std::string to_toml(const Setting::Table& table) {
  std::vector<std::string> items;
  for (const auto& [key, value] : table) items.push_back(key + " = " + value.str());
  return fmt::format("{{ {} }}", fmt::join(items, ", "));
}

/// Lays each table of `changes` over the item of that name. A name with dots arrives as nested tables.
void merge_by_name(Setting::List& items, const Setting& changes, const std::string& prefix) {
  std::vector<std::string> names;
  for (const Setting& item : items) {
    const auto* name = item["name"].get_if<std::string>();
    names.push_back(name != nullptr ? *name : std::to_string(names.size()));
  }
  for (const auto& [key, change] : *changes.get_if<Setting::Table>()) {
    const std::string name = prefix + key;
    const auto item = std::ranges::find(names, name);
    const auto continues = [&](const std::string& other) { return other.starts_with(name + "."); };
    if (change.get_if<Setting::Table>() == nullptr || (item == names.end() && std::ranges::none_of(names, continues))) {
      change.fail(
          fmt::format("expected the options of a list's item, but \"{}\" names none. {}", name, suggest(name, names)));
    }
    if (item == names.end()) {
      merge_by_name(items, change, name + ".");
    } else {
      items[static_cast<size_t>(item - names.begin())].merge(change);
    }
  }
}

}  // namespace

Setting::Setting() = default;
Setting::Setting(const Setting& other) = default;
Setting::Setting(Setting&& other) noexcept = default;
Setting& Setting::operator=(const Setting& other) = default;
Setting& Setting::operator=(Setting&& other) noexcept = default;
Setting::~Setting() = default;

Setting::Setting(Content content, std::string place, std::string folder)
    : content_(std::move(content)), place_(std::move(place)), folder_(std::move(folder)) {}

const Setting& Setting::operator[](std::string_view key) const {
  static const Setting absent;
  const auto* table = get_if<Table>();
  if (table == nullptr) return absent;
  const auto entry = std::ranges::find_if(*table, has_key(key));
  return entry == table->end() ? absent : entry->value;
}

void Setting::set(const std::string& key, Setting value) {
  if (get_if<Table>() == nullptr) content_ = Table();
  auto& table = std::get<Table>(content_);
  const auto entry = std::ranges::find_if(table, has_key(key));
  if (entry == table.end()) {
    table.push_back({key, std::move(value)});
  } else {
    entry->value = std::move(value);
  }
}

void Setting::merge(const Setting& other) {
  if (auto* list = std::get_if<List>(&content_); list != nullptr && other.get_if<Table>() != nullptr) {
    return merge_by_name(*list, other, {});
  }
  if (get_if<Table>() == nullptr || other.get_if<Table>() == nullptr) {
    *this = other;
    return;
  }
  for (const auto& [key, value] : *other.get_if<Table>()) {
    Setting merged = (*this)[key];
    merged.merge(value);
    set(key, std::move(merged));
  }
}

std::string Setting::str() const {
  return std::visit([](const auto& content) { return to_toml(content); }, content_);
}

void Setting::fail(std::string_view message) const {
  throw Error(place_.empty() ? std::string(message) : fmt::format("{}: {}", place_, message));
}

}  // namespace tarn
