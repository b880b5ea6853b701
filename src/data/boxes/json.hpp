#pragma once

#include <nlohmann/json.hpp>

#include "config/text.hpp"
#include "data/csv/fields.hpp"
#include "tensor/fail.hpp"

/// What the readers of COCO's and LabelMe's files share.
namespace tarn::json {

using Json = nlohmann::json;

/// Some tools write numbers as strings.
inline double number_in(const Json& value) {
  if (value.is_boolean()) return value.get<bool>() ? 1 : 0;
  const std::optional<double> number =
      value.is_string() ? csv::Numbers().read(value.get<std::string>()) : value.get<double>();
  if (!number || std::abs(*number) > 1e30)
    fail("{} is no number", excerpt(value.is_string() ? value.get<std::string>() : value.dump()));
  return *number;
}

inline double number_or_zero(const Json& object, const char* key) {
  return object.contains(key) && !object[key].is_null() ? number_in(object[key]) : 0;
}

inline std::string id_in(const Json& value) {
  if (value.is_string()) return value.get<std::string>();
  return value.is_number_integer() ? value.dump() : fmt::format("{}", value.get<double>());
}

inline std::string_view cause_of(const Json::exception& error) {
  const std::string_view text = error.what();
  return text.substr(text.find(' ') + 1, 200);
}

/// Calls `read` for each item of a document's list, and gives its errors the item's place. It holds one item at a
/// time, and returns the document's other numbers and strings. `format` is what a file without the list is not.
inline Json for_each_item(std::string_view text, const char* name, const std::string& source, std::string_view format,
                          const std::function<void(const Json&)>& read) try {
  using Event = Json::parse_event_t;
  constexpr int kMostLevels = 64;
  std::string current;
  bool is_found = false;
  size_t position = 0;
  const auto take = [&](int depth, Event event, const Json& item) {
    if (depth > kMostLevels) fail("{}: is nested past the limit of {} levels", source, kMostLevels);
    if (depth == 1 && event == Event::key) current = item.get<std::string>();
    if (depth == 1 && (event == Event::array_start || event == Event::object_start)) {
      const bool is_wanted = current == name && event == Event::array_start;
      is_found |= is_wanted;
      return is_wanted;
    }
    if (depth != 2 || current != name ||
        (event != Event::object_end && event != Event::array_end && event != Event::value))
      return true;
    try {
      read(item);
    } catch (const Json::exception& error) {
      fail("{}: {}[{}]: {}", source, name, position, cause_of(error));
    } catch (const Error& error) {
      fail("{}: {}[{}]: {}", source, name, position, error.what());
    }
    ++position;
    return false;
  };
  Json rest = Json::parse(utf8_text(text, source), take);
  if (!is_found) fail(R"({}: is no {} file, since it has no list "{}")", source, format, name);
  return rest;
} catch (const Json::exception& error) {
  fail("{}: not valid JSON: {}", source, cause_of(error));
}

}  // namespace tarn::json
