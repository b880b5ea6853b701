#include <fmt/format.h>

#include <algorithm>

#include "config/spelling.hpp"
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

}  // namespace

Setting::Setting() = default;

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
