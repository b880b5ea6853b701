#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "system/file.hpp"

/// Finding the files of a data set: by listing folders, and by their names.
namespace tarn {

bool is_folder(const std::filesystem::path& path);
/// Visits a folder's entries in any order, but not hidden ones such as .DS_Store, ._x.jpg and Thumbs.db.
void for_each_entry(const std::filesystem::path& folder,
                    const std::function<void(const std::filesystem::directory_entry&)>& visit);
/// The entries that are not hidden and for which `keep` holds, sorted. For folders with few entries of interest.
std::vector<std::filesystem::path> list_folder(
    const std::filesystem::path& folder, const std::function<bool(const std::filesystem::directory_entry&)>& keep);
std::vector<std::filesystem::path> subfolders(const std::filesystem::path& folder);

/// A file that cannot be examined, such as a broken link, has a status of zeros.
using VisitFile = std::function<void(const std::filesystem::path&, const FileStatus&)>;
/// Visits the files in and below a path that are not hidden. It follows links, except those that lead back up.
void walk_files(const std::filesystem::path& path, bool in_order, const VisitFile& visit);
/// Calls `visit` for each file in and below `folder` that is not hidden, in the order of their names.
void for_each_file(const std::filesystem::path& folder, const std::function<void(const std::filesystem::path&)>& visit);

/// Finds files by what a table or an annotation calls them: a name or a path from any folder, in any letter case, with
/// either kind of slash, and with or without the extension.
class FileIndex {
 public:
  FileIndex(std::vector<std::filesystem::path> files, const std::filesystem::path& root);

  const std::vector<std::filesystem::path>& files() const { return files_; }
  /// The position of a file that the name could mean.
  std::optional<size_t> guess(std::string_view name) const;
  /// As `guess`, but throws, with `place`, if it could mean another too, or plainly means one elsewhere.
  std::optional<size_t> find(std::string_view name, const std::string& place) const;

 private:
  /// The first and the last file with each key.
  using Range = std::pair<size_t, size_t>;

  const Range* look_up(std::string_view name) const;

  std::vector<std::filesystem::path> files_;
  std::filesystem::path root_;
  std::unordered_map<std::string, Range> keys_;
};

}  // namespace tarn
