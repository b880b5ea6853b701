#pragma once

#include <deque>
#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "tarn/config.hpp"

namespace tarn {

/// A type can be an option if it has these two overloads. `decode` throws an Error like "must be a number".
void decode(const Setting& setting, bool& value);
void decode(const Setting& setting, int64_t& value);
void decode(const Setting& setting, double& value);
void decode(const Setting& setting, std::string& value);
void decode(const Setting& setting, std::filesystem::path& value);
Setting encode(bool value);
Setting encode(int64_t value);
Setting encode(double value);
Setting encode(const std::string& value);
Setting encode(const std::filesystem::path& value);

/// The items of a list, or the setting alone if it is no list.
Setting::List items_of(const Setting& setting);

template <class T>
void decode(const Setting& setting, std::vector<T>& values) {
  values.clear();
  for (const Setting& item : items_of(setting)) decode(item, values.emplace_back());
}

template <class T>
Setting encode(const std::vector<T>& values) {
  Setting::List items;
  items.reserve(values.size());
  for (const T& value : values) {
    // Alone, an empty string means not given. In a list it has to keep its place.
    if (!items.emplace_back(encode(value))) items.back() = Setting(std::string());
  }
  return items.empty() ? Setting() : Setting(std::move(items));
}

template <class T>
void decode(const Setting& setting, std::optional<T>& value) {
  decode(setting, value.emplace());
}

template <class T>
Setting encode(const std::optional<T>& value) {
  return value ? encode(*value) : Setting();
}

/// One declared option. The bounds apply to every number in it.
class Option {
 public:
  Option& required();
  Option& at_least(double bound);
  Option& above(double bound);
  Option& at_most(double bound);
  Option& below(double bound);
  /// Restricts a string to `choices`, in any letter case.
  Option& one_of(std::vector<std::string> choices);

  const std::string& name() const { return name_; }
  const std::string& help() const { return help_; }
  bool is_required() const { return required_; }
  const std::vector<std::string>& choices() const { return choices_; }
  Setting value() const { return get_(); }

 private:
  friend class Schema;
  struct Bound {
    std::string words;
    std::function<bool(double)> holds;
  };

  void assign(const Setting& setting) const;
  void check_bounds(const Setting& setting) const;

  std::string name_;
  std::string help_;
  std::function<Setting()> get_;
  std::function<void(const Setting&)> set_;
  bool required_ = false;
  std::vector<Bound> bounds_;
  std::vector<std::string> choices_;
};

/// The options of a struct, which lists them once in `void declare(Schema&)`. Parsing, checking, saving and help
/// all follow from that list. A schema refers to the struct's members, so it must not outlive the struct.
class Schema {
 public:
  // Out of line, since every program that makes a layer would compile them.
  Schema();
  Schema(Schema&&) noexcept;
  ~Schema();

  template <class Options>
  static Schema of(Options& options) {
    Schema schema;
    options.declare(schema);
    return schema;
  }

  /// Declares `member`, whose present value is the default.
  template <class T>
  Option& add(const char* name, T& member, const char* help) {
    return append(
        name, help, [&member] { return encode(member); }, [&member](const Setting& given) { decode(given, member); });
  }

  /// Sets the members from a table. Errors name `subject`; keys in `also_allowed` are left to the caller.
  void read(const Setting& table, std::string_view subject, const std::vector<std::string>& also_allowed = {}) const;
  /// Checks members that were set in C++.
  void check(std::string_view subject) const { read(write(), subject); }
  /// The members as a table.
  Setting write() const;

  const std::deque<Option>& options() const { return options_; }

 private:
  Option& append(const char* name, const char* help, std::function<Setting()> get,
                 std::function<void(const Setting&)> set);

  std::deque<Option> options_;
};

/// Reads an options struct from a table.
template <class Options>
Options read_options(const Setting& table, std::string_view subject,
                     const std::vector<std::string>& also_allowed = {}) {
  Options options;
  Schema::of(options).read(table, subject, also_allowed);
  return options;
}

/// Returns `options` after checking them against their declaration.
template <class Options>
Options checked(Options options, std::string_view subject) {
  Schema::of(options).check(subject);
  return options;
}

/// The entry of `choices` that the `type` key of `table` names, or `fallback` if there is no such key.
std::string read_type(const Setting& table, std::string_view subject, const std::vector<std::string>& choices,
                      std::string_view fallback = {});

}  // namespace tarn
