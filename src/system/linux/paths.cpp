#include "system/paths.hpp"

#include <cstdlib>

namespace tarn {

std::filesystem::path absolute_path(const std::filesystem::path& path) { return absolute(path).lexically_normal(); }

std::filesystem::path real_path(const std::filesystem::path& path) {
  std::error_code problem;
  std::filesystem::path real = weakly_canonical(absolute(path, problem), problem);
  return problem ? path : real;
}

std::string comparable_name(const std::filesystem::path& path) { return path; }

std::string quoted_for_shell(const std::string& word) {
  std::string quoted = "'";
  for (const char letter : word) quoted += letter == '\'' ? R"('\'')" : std::string(1, letter);
  return quoted + "'";
}

std::optional<std::string> environment_variable(const std::string& name) {
  const char* value = std::getenv(name.c_str());
  return value != nullptr && *value != 0 ? std::optional<std::string>(value) : std::nullopt;
}

const char* home_variable() { return "HOME"; }

std::filesystem::path cache_home() {
  if (const auto folder = environment_variable("XDG_CACHE_HOME")) return *folder + "/tarn";
  const auto home = environment_variable(home_variable());
  return home ? *home + "/.cache/tarn" : "";
}

}  // namespace tarn
