#include "tarn/options.hpp"

#include <algorithm>
#include <cmath>

#include "config/text.hpp"
#include "system/paths.hpp"
#include "tensor/fail.hpp"

namespace tarn {
namespace {

template <class T>
const T& expect(const Setting& setting, std::string_view kind) {
  const T* value = setting.get_if<T>();
  if (value == nullptr) fail("must be {}, got {}", kind, setting.str());
  return *value;
}

const std::string& choose(const Setting& setting, const std::vector<std::string>& choices) {
  const auto& word = expect<std::string>(setting, "a string");
  const auto choice = std::ranges::find_if(choices, [&](const auto& name) { return equal_ignoring_case(name, word); });
  if (choice == choices.end()) fail("{} is unknown. {}", setting.str(), suggest(word, choices));
  return *choice;
}

void expect_table(const Setting& table, std::string_view subject) {
  if (table && table.get_if<Setting::Table>() == nullptr) {
    table.fail(fmt::format("{} must be a table, got {}", subject, table.str()));
  }
}

}  // namespace

void decode(const Setting& setting, bool& value) { value = expect<bool>(setting, "true or false"); }
void decode(const Setting& setting, int64_t& value) { value = expect<int64_t>(setting, "a whole number"); }
void decode(const Setting& setting, std::string& value) { value = expect<std::string>(setting, "a string"); }

void decode(const Setting& setting, double& value) {
  const auto* whole = setting.get_if<int64_t>();
  value = whole != nullptr ? static_cast<double>(*whole) : expect<double>(setting, "a number");
  if (!std::isfinite(value)) fail("must be a finite number, got {}", setting.str());
}

void decode(const Setting& setting, std::filesystem::path& value) {
  value = std::filesystem::path(setting.folder()) / expect<std::string>(setting, "a path in quotes");
}

Setting encode(bool value) { return Setting(value); }
Setting encode(int64_t value) { return Setting(value); }
Setting encode(double value) { return Setting(value); }
Setting encode(const std::string& value) { return value.empty() ? Setting() : Setting(value); }
Setting encode(const std::filesystem::path& value) { return encode(path_text(value)); }

Setting::List items_of(const Setting& setting) {
  const auto* list = setting.get_if<Setting::List>();
  return list != nullptr ? *list : Setting::List(1, setting);
}

Option& Option::required() {
  required_ = true;
  return *this;
}

Option& Option::at_least(double bound) {
  bounds_.push_back({fmt::format("at least {}", bound), [bound](double x) { return x >= bound; }});
  return *this;
}

Option& Option::above(double bound) {
  bounds_.push_back({fmt::format("above {}", bound), [bound](double x) { return x > bound; }});
  return *this;
}

Option& Option::at_most(double bound) {
  bounds_.push_back({fmt::format("at most {}", bound), [bound](double x) { return x <= bound; }});
  return *this;
}

Option& Option::below(double bound) {
  bounds_.push_back({fmt::format("below {}", bound), [bound](double x) { return x < bound; }});
  return *this;
}

Option& Option::one_of(std::vector<std::string> choices) {
  choices_ = std::move(choices);
  return *this;
}

void Option::check_bounds(const Setting& setting) const {
  if (const auto* list = setting.get_if<Setting::List>()) {
    for (const Setting& item : *list) check_bounds(item);
  } else if (setting.get_if<int64_t>() != nullptr || setting.get_if<double>() != nullptr) {
    double number = 0;
    decode(setting, number);
    for (const Bound& bound : bounds_) {
      if (!bound.holds(number)) fail("must be {}, got {}", bound.words, setting.str());
    }
  }
}

void Option::assign(const Setting& setting) const {
  set_(choices_.empty() ? setting : Setting(choose(setting, choices_)));
  check_bounds(setting);
}

Option& Schema::append(const char* name, const char* help, std::function<Setting()> get,
                       std::function<void(const Setting&)> set) {
  Option& option = options_.emplace_back();
  option.name_ = name;
  option.help_ = help;
  option.get_ = std::move(get);
  option.set_ = std::move(set);
  return option;
}

void Schema::read(const Setting& table, std::string_view subject, const std::vector<std::string>& also_allowed) const {
  expect_table(table, subject);
  std::vector<std::string> known;
  known.reserve(options_.size());
  for (const Option& option : options_) known.push_back(option.name_);
  known.insert(known.end(), also_allowed.begin(), also_allowed.end());
  if (const auto* entries = table.get_if<Setting::Table>()) {
    for (const Setting::Entry& entry : *entries) {
      if (std::ranges::none_of(known, [&](const auto& name) { return equal_ignoring_case(name, entry.key); })) {
        entry.value.fail(fmt::format("{}: unknown key \"{}\". {}", subject, entry.key, suggest(entry.key, known)));
      }
    }
  }
  for (const Option& option : options_) {
    const Setting& given = table[option.name_];
    if (!given && option.required_) table.fail(fmt::format("{}: {} is required", subject, option.name_));
    try {
      if (given) option.assign(given);
    } catch (const Error& error) {
      given.fail(fmt::format("{}: {} {}", subject, option.name_, error.what()));
    }
  }
}

Schema::Schema() = default;
Schema::Schema(Schema&&) noexcept = default;
Schema::~Schema() = default;

Setting Schema::write() const {
  Setting table{Setting::Table()};
  for (const Option& option : options_) {
    Setting value = option.value();
    if (value) table.set(option.name_, std::move(value));
  }
  return table;
}

std::string read_type(const Setting& table, std::string_view subject, const std::vector<std::string>& choices,
                      std::string_view fallback) {
  expect_table(table, subject);
  const Setting& type = table["type"];
  if (!type && !fallback.empty()) return std::string(fallback);
  if (!type) table.fail(fmt::format("{}: type is required. {}", subject, suggest("", choices)));
  try {
    return choose(type, choices);
  } catch (const Error& error) {
    type.fail(fmt::format("{}: type {}", subject, error.what()));
  }
}

}  // namespace tarn
