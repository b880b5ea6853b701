#pragma once

#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace tarn {

/// A piece of configuration (a number, a string, a list or a table) that knows where it was written.
class Setting {
 public:
  struct Entry;
  using List = std::vector<Setting>;
  using Table = std::vector<Entry>;
  using Content = std::variant<std::monostate, bool, int64_t, double, std::string, List, Table>;

  /// A setting that is not given.
  Setting();
  /// `place` is like "model.toml:14"; paths in the setting are relative to `folder`.
  explicit Setting(Content content, std::string place = {}, std::string folder = {});
  // Out of line, since the recursive variant is slow to compile.
  Setting(const Setting& other);
  Setting(Setting&& other) noexcept;
  Setting& operator=(const Setting& other);
  Setting& operator=(Setting&& other) noexcept;
  ~Setting();

  explicit operator bool() const { return content_.index() != 0; }
  const std::string& place() const { return place_; }
  const std::string& folder() const { return folder_; }

  /// The content if it is a `T`, otherwise null.
  template <class T>
  const T* get_if() const {
    return std::get_if<T>(&content_);
  }

  /// A table's entry, in any letter case; a setting that is not given if there is none.
  const Setting& operator[](std::string_view key) const;
  /// Adds or replaces an entry, making this a table if it is not given.
  void set(const std::string& key, Setting value);
  /// Lays `other` over this setting: tables merge key by key, a table changes the items of a list that its keys name,
  /// and all else is replaced.
  void merge(const Setting& other);

  /// The setting as an inline TOML value.
  std::string str() const;
  /// Throws an Error that starts with this setting's place.
  [[noreturn]] void fail(std::string_view message) const;

 private:
  Content content_;
  std::string place_;
  std::string folder_;
};

struct Setting::Entry {
  std::string key;
  Setting value;
};

/// Parses a TOML document; `name` stands for it in errors.
Setting parse_config(std::string_view text, const std::filesystem::path& name);

/// A configuration that is built in, and needs only the paths of its data.
struct ReadyRecipe {
  /// Its first sentence.
  std::string summary() const;

  std::string_view name;
  std::string_view text;
};

std::span<const ReadyRecipe> ready_recipes();
/// By its name, or as configs/tasks/NAME.toml. Null if there is none.
const ReadyRecipe* find_recipe(const std::filesystem::path& name);

/// Merges TOML files from left to right over `base`, then applies overrides of the form "KEY=VALUE". Where there is no
/// such file, a name may be that of a ready recipe.
Setting load_config(const std::vector<std::filesystem::path>& files, const std::vector<std::string>& overrides = {},
                    Setting base = {});

/// The top-level `seed` of a configuration, 0 by default.
uint64_t seed_of(const Setting& config);

}  // namespace tarn
