#include "data/folders.hpp"

#include <algorithm>

#include "config/text.hpp"
#include "data/images/image.hpp"
#include "data/layout/layout.hpp"
#include "data/media/sound.hpp"
#include "data/splits/held_out.hpp"
#include "system/paths.hpp"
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
  if (above.size() == kMaxDepth) fail("{}: folders are nested past the limit of {}", path_text(path), kMaxDepth);
  above.push_back(status->identity);
  // Only the names wait to be sorted, since a path takes several times the memory.
  std::vector<std::string> names;
  for_each_entry(path, [&](const fs::path& entry) {
    in_order ? names.push_back(path_text(entry.filename())) : walk(entry, in_order, visit, above);
  });
  std::ranges::sort(names);
  for (const std::string& name : names) walk(path / name, in_order, visit, above);
  above.pop_back();
}

/// A path and its ends, the longest first, each with and then without its extension.
std::vector<std::string> keys_of(std::string_view name) {
  std::string path = folded(name);
  std::ranges::replace(path, '\\', '/');
  const size_t stem_end = has_image_extension(path) || has_sound_extension(path) ? path.rfind('.') : path.size();
  std::vector<std::string> keys;
  for (size_t start = 0; start < stem_end; start = std::min(path.find('/', start), stem_end) + 1) {
    keys.push_back(path.substr(start));
    keys.push_back(path.substr(start, stem_end - start));
  }
  return keys;
}

}  // namespace

bool is_folder(const fs::path& path) {
  std::error_code absent;
  return fs::is_directory(path, absent);
}

void for_each_entry(const fs::path& folder, const std::function<void(const fs::directory_entry&)>& visit) {
  std::error_code problem;
  for (fs::directory_iterator entry(folder, problem), end; entry != end; entry.increment(problem)) {
    if (!is_hidden(path_text(entry->path().filename()))) visit(*entry);
  }
  if (problem) fail("{}: cannot read the data folder: {}", path_text(folder), problem.message());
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

FileIndex::FileIndex(std::vector<fs::path> files, const fs::path& root) : files_(std::move(files)), root_(root) {
  for (size_t position = 0; position < files_.size(); ++position) {
    const fs::path& file = files_[position];
    for (std::string& key : keys_of(path_text((file == root ? file.filename() : file.lexically_relative(root)))))
      keys_.try_emplace(std::move(key), position, position).first->second.second = position;
  }
}

const FileIndex::Range* FileIndex::look_up(std::string_view name) const {
  constexpr size_t kLongestPath = 4096;
  if (name.size() > kLongestPath) return nullptr;
  for (const std::string& key : keys_of(name)) {
    if (const auto entry = keys_.find(key); entry != keys_.end()) return &entry->second;
  }
  return nullptr;
}

std::optional<size_t> FileIndex::guess(std::string_view name) const {
  const Range* range = look_up(name);
  return range != nullptr ? std::optional(range->first) : std::nullopt;
}

std::optional<size_t> FileIndex::find(std::string_view name, const std::string& place) const {
  if (const Range* range = look_up(name); range != nullptr && range->first != range->second) {
    fail("{}: {} could mean {} or {}. Give its folder and extension, or a narrower data.path.", place, excerpt(name),
         path_text(files_[range->first]), path_text(files_[range->second]));
  }
  const std::optional<size_t> position = guess(name);
  if (!position || name.find('/') == std::string_view::npos) return position;
  // Only the end of a path has to match, so one that leads to another file would pass for this one.
  const fs::path& found = files_[*position];
  std::error_code absent;
  const fs::path named = real_path(root_).parent_path() / name;
  const SplitName split = split_named(path_text(named.parent_path().filename()));
  const SplitName own = split_named(path_text(absolute_path(found).parent_path().filename()));
  if ((split != SplitName::None && own != SplitName::None &&
       (split == SplitName::Train) != (own == SplitName::Train)) ||
      (exists(named, absent) && !equivalent(named, found, absent) &&
       identity_of_file(named) != identity_of_file(found))) {
    fail("{}: names {}, which is another file than {}. Check data.path.", place, excerpt(name), path_text(found));
  }
  return position;
}

}  // namespace tarn
