// Lists folders, without the files that systems and tools hide in them.
#include <algorithm>

#include "config/text.hpp"
#include "data/readers.hpp"
#include "tensor/fail.hpp"

namespace tarn {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMaxDepth = 64;

bool is_hidden(std::string_view name) {
  return name.starts_with('.') || is_one_of(name, {"__MACOSX", "@eaDir", "Thumbs.db", "desktop.ini"});
}

/// `above` has the identities of the folders that lead to `path`.
void walk(const fs::path& path, bool in_order, const VisitFile& visit,
          std::vector<std::pair<uint64_t, uint64_t>>& above) {
  const std::optional<FileStatus> status = status_of(path);
  if (!status || status->is_regular) return visit(path, status.value_or(FileStatus()));
  if (!status->is_folder || std::ranges::count(above, status->identity) > 0) return;
  if (above.size() == kMaxDepth) fail("{}: folders are nested past the limit of {}", path.string(), kMaxDepth);
  above.push_back(status->identity);
  // Only the names wait to be sorted, since a path takes several times the memory.
  std::vector<std::string> names;
  for_each_entry(path, [&](const fs::path& entry) {
    in_order ? names.push_back(entry.filename()) : walk(entry, in_order, visit, above);
  });
  std::ranges::sort(names);
  for (const std::string& name : names) walk(path / name, in_order, visit, above);
  above.pop_back();
}

}  // namespace

bool is_folder(const fs::path& path) {
  std::error_code absent;
  return fs::is_directory(path, absent);
}

void for_each_entry(const fs::path& folder, const std::function<void(const fs::directory_entry&)>& visit) {
  std::error_code problem;
  for (fs::directory_iterator entry(folder, problem), end; entry != end; entry.increment(problem)) {
    if (!is_hidden(entry->path().filename().native())) visit(*entry);
  }
  if (problem) fail("{}: cannot read the data folder: {}", folder.string(), problem.message());
}

std::vector<fs::path> list_folder(const fs::path& folder, const std::function<bool(const fs::directory_entry&)>& keep) {
  std::vector<fs::path> found;
  for_each_entry(folder, [&](const fs::directory_entry& entry) {
    if (keep(entry)) found.push_back(entry);
  });
  std::ranges::sort(found);
  return found;
}

std::vector<fs::path> subfolders(const fs::path& folder) {
  return list_folder(folder, [](const fs::directory_entry& entry) {
    std::error_code broken_link;
    return entry.is_directory(broken_link);
  });
}

void walk_files(const fs::path& path, bool in_order, const VisitFile& visit) {
  std::vector<std::pair<uint64_t, uint64_t>> above;
  walk(path, in_order, visit, above);
}

void for_each_file(const fs::path& folder, const std::function<void(const fs::path&)>& visit) {
  walk_files(folder, true, [&](const fs::path& file, const FileStatus& /*status*/) { visit(file); });
}

}  // namespace tarn
