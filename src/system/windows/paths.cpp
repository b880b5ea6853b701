#include "system/paths.hpp"

#include <algorithm>

#include "system/windows/api.hpp"

namespace tarn {

std::string path_text(const std::filesystem::path& path) {
  std::string text = utf8_of(path.native());
  std::ranges::replace(text, '\\', '/');
  return text;
}

std::filesystem::path absolute_path(const std::filesystem::path& path) {
  return text_from([&](wchar_t* text, DWORD size) { return GetFullPathNameW(path.c_str(), size, text, nullptr); });
}

std::filesystem::path real_path(const std::filesystem::path& path) {
  std::filesystem::path full = absolute_path(path);
  const Handle file = open_shared(full, 0);
  if (!file) return full.parent_path().has_relative_path() ? real_path(full.parent_path()) / full.filename() : full;
  const std::wstring real =
      text_from([&](wchar_t* text, DWORD size) { return GetFinalPathNameByHandleW(file.get(), text, size, 0); });
  if (real.starts_with(LR"(\\?\UNC\)")) return L"\\" + real.substr(7);
  return real.starts_with(LR"(\\?\)") ? real.substr(4) : full.native();  // not every file system can tell
}

std::string comparable_name(const std::filesystem::path& path) {
  std::wstring name = path;
  CharUpperBuffW(name.data(), static_cast<DWORD>(name.size()));
  return path_text(name);
}

// cmd and PowerShell agree only on double quotes, and on no way to escape one. TOML takes single ones too.
std::string quoted_for_shell(const std::string& word) {
  std::string inner = word;
  std::ranges::replace(inner, '"', '\'');
  return '"' + inner + '"';
}

std::optional<std::string> environment_variable(const std::string& name) {
  const std::filesystem::path wide(name);
  const std::wstring value =
      text_from([&](wchar_t* text, DWORD size) { return GetEnvironmentVariableW(wide.c_str(), text, size); });
  return value.empty() ? std::nullopt : std::optional(utf8_of(value));
}

const char* home_variable() { return "USERPROFILE"; }

std::filesystem::path cache_home() {
  if (const auto folder = environment_variable("XDG_CACHE_HOME")) return *folder + "/tarn";
  const auto local = environment_variable("LOCALAPPDATA");
  return local ? *local + "/tarn/cache" : "";
}

}  // namespace tarn
