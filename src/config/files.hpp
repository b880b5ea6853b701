#pragma once

#include <cstdint>
#include <filesystem>
#include <fstream>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "system/file.hpp"

namespace tarn {

struct InputFile {
  std::ifstream stream;
  uint64_t size = 0;
};

/// Opens a file for binary reading, or throws an Error that names it and the cause.
InputFile open_input(const std::filesystem::path& path);

/// A file that is whole and on the disk, beside the one that it is to replace. Unless committed, it is removed.
class DraftFile {
 public:
  DraftFile(std::filesystem::path path, const std::vector<std::span<const std::byte>>& pieces);
  DraftFile(const DraftFile&) = delete;
  DraftFile& operator=(const DraftFile&) = delete;
  ~DraftFile();

  void commit() const;

 private:
  std::filesystem::path path_;
  std::filesystem::path draft_;
};

/// Writes `pieces` to a file that takes the place of `path` only once it is whole and on the disk.
void write_atomically(const std::filesystem::path& path, const std::vector<std::span<const std::byte>>& pieces);

/// Renames a file, so that the new name outlives a power cut.
void move_file(const std::filesystem::path& from, const std::filesystem::path& to);

/// Adds all of `text` to the end of a file, or throws and adds nothing.
void append_to_file(const std::filesystem::path& path, std::string_view text);

/// Removes what a killed `write_atomically` of `path` left behind. No other process may be writing it.
void remove_partial_files(const std::filesystem::path& path);

/// NAME in the `cache_home`, or empty if there is none.
std::filesystem::path user_cache_folder(std::string_view name);

/// Whether `file` is named as caches are: 16 hexadecimal digits and `suffix`.
bool has_cache_name(const std::filesystem::path& file, std::string_view suffix);

/// Removes the caches in `folder` that were used longest ago, until the rest fit `$TARN_CACHE_LIMIT`. A cache is a file
/// of this user with such a name, whose first bytes `is_own` accepts if it is given. One that is locked stays. Each use
/// must touch the file, since any backup or virus scan moves the time of access. Throws only if the variable is not a
/// size.
void trim_cache(const std::filesystem::path& folder, std::string_view suffix,
                const std::function<bool(std::string_view start)>& is_own = {});

}  // namespace tarn
