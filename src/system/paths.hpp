#pragma once

#include <filesystem>
#include <optional>
#include <string>

/// Paths and variables as text, which is UTF-8 on every system.
namespace tarn {

/// With forward slashes, so that names, messages and splits are the same everywhere.
#ifdef _WIN32
std::string path_text(const std::filesystem::path& path);
#else
inline const std::string& path_text(const std::filesystem::path& path) { return path.native(); }
#endif

/// As `std::filesystem::absolute` and `lexically_normal`, which under MinGW lose the server of a network share.
std::filesystem::path absolute_path(const std::filesystem::path& path);
/// The same for every path to one place, as far as that is there: absolute, without links, and in its own letter case.
std::filesystem::path real_path(const std::filesystem::path& path);

/// The same for two names that the system takes for one, which on Windows may differ in letter case.
std::string comparable_name(const std::filesystem::path& path);
/// One argument of a command that a user can paste.
std::string quoted_for_shell(const std::string& word);

/// Nothing if it is unset or empty.
std::optional<std::string> environment_variable(const std::string& name);
/// The variable with the user's home folder.
const char* home_variable();
/// The folder of Tarn's caches; empty if no variable names one.
std::filesystem::path cache_home();

}  // namespace tarn
