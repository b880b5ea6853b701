#pragma once

#include <cstdint>
#include <filesystem>
#include <fstream>
#include <span>
#include <vector>

namespace tarn {

struct InputFile {
  std::ifstream stream;
  uint64_t size = 0;
};

/// Opens a file for binary reading, or throws an Error that names it and the cause.
InputFile open_input(const std::filesystem::path& path);

/// Writes `pieces` to a file that takes the place of `path` only once it is whole and on the disk.
void write_atomically(const std::filesystem::path& path, const std::vector<std::span<const std::byte>>& pieces);

/// Removes what a killed `write_atomically` of `path` left behind. No other process may be writing it.
void remove_partial_files(const std::filesystem::path& path);

/// What `errno` says.
std::string system_problem();

/// `$XDG_CACHE_HOME/tarn/NAME` or `~/.cache/tarn/NAME`; empty if neither variable is set.
std::filesystem::path user_cache_folder(std::string_view name);

}  // namespace tarn
