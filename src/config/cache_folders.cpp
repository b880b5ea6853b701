// Where caches lie, and how large they may grow together.
#include <algorithm>
#include <array>
#include <charconv>
#include <map>
#include <utility>

#include "config/files.hpp"
#include "system/paths.hpp"
#include "tensor/fail.hpp"

namespace tarn {
namespace {

uint64_t cache_limit() {
  constexpr uint64_t kDefault = uint64_t{16} << 30;
  constexpr std::array<std::string_view, 5> kUnits{"", "K", "M", "G", "T"};
  const auto variable = environment_variable("TARN_CACHE_LIMIT");
  if (!variable) return kDefault;
  const std::string& text = *variable;
  uint64_t number = 0;
  const auto [rest, problem] = std::from_chars(text.data(), text.data() + text.size(), number);
  const auto* const unit = std::ranges::find(kUnits, std::string_view(rest));
  if (problem != std::errc() || unit == kUnits.end()) {
    fail("TARN_CACHE_LIMIT must be a whole number of bytes, or one with K, M, G or T such as 500M, got \"{}\"", text);
  }
  const auto shift = 10 * (unit - kUnits.begin());
  return std::min(number, UINT64_MAX >> shift) << shift;
}

/// Removes the file unless it is in use, and says whether it did.
bool remove_unless_locked(const std::filesystem::path& path) {
  const OpenFile file(path, OpenFile::For::Writing);
  return file.lock(Lock::ExclusiveIfFree) && remove_file(path);
}

std::string first_bytes_of(const std::filesystem::path& path) {
  std::string start(256, 0);
  const OpenFile file(path, OpenFile::For::Reading);
  start.resize(file.read_at(0, std::as_writable_bytes(std::span(start))).value_or(0));
  return start;
}

}  // namespace

std::filesystem::path user_cache_folder(std::string_view name) {
  const std::filesystem::path home = cache_home();
  return home.empty() ? home : home / name;
}

bool has_cache_name(const std::filesystem::path& file, std::string_view suffix) {
  constexpr size_t kDigits = 16;
  const std::string name = path_text(file.filename());
  return name.find_first_not_of("0123456789abcdef") == kDigits && name.substr(kDigits) == suffix;
}

void trim_cache(const std::filesystem::path& folder, std::string_view suffix,
                const std::function<bool(std::string_view start)>& is_own) {
  const uint64_t limit = cache_limit();
  std::multimap<int64_t, std::pair<std::filesystem::path, uint64_t>> by_last_use;
  uint64_t total = 0;
  std::error_code unreadable;
  for (std::filesystem::directory_iterator entry(folder, unreadable); entry != end(entry);
       entry.increment(unreadable)) {
    const std::filesystem::path& path = entry->path();
    const auto status = has_cache_name(path, suffix) ? status_of(path, false) : std::nullopt;
    if (!status || !status->is_regular || !status->is_own || (is_own && !is_own(first_bytes_of(path)))) continue;
    by_last_use.emplace(status->modified, std::pair(path, status->size));
    total += static_cast<uint64_t>(status->size);
  }
  for (const auto& [last_use, file] : by_last_use) {
    const auto& [path, bytes] = file;
    if (total > limit && remove_unless_locked(path)) total -= bytes;
  }
}

}  // namespace tarn
