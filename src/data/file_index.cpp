#include "data/file_index.hpp"

#include <algorithm>

#include "config/text.hpp"
#include "data/images/image.hpp"
#include "data/media/sound.hpp"
#include "data/readers.hpp"
#include "data/splits/held_out.hpp"
#include "tensor/fail.hpp"

namespace tarn {
namespace {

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

FileIndex::FileIndex(std::vector<std::filesystem::path> files, const std::filesystem::path& root)
    : files_(std::move(files)), root_(root) {
  for (size_t position = 0; position < files_.size(); ++position) {
    const std::filesystem::path& file = files_[position];
    for (std::string& key : keys_of((file == root ? file.filename() : file.lexically_relative(root)).native()))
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
         files_[range->first].string(), files_[range->second].string());
  }
  const std::optional<size_t> position = guess(name);
  if (!position || name.find('/') == std::string_view::npos) return position;
  // Only the end of a path has to match, so one that leads to another file would pass for this one.
  const std::filesystem::path& found = files_[*position];
  std::error_code absent;
  const std::filesystem::path named = std::filesystem::canonical(root_, absent).parent_path() / name;
  const SplitName split = split_named(named.parent_path().filename().native());
  const SplitName own = split_named(std::filesystem::absolute(found).parent_path().filename().native());
  if ((split != SplitName::None && own != SplitName::None &&
       (split == SplitName::Train) != (own == SplitName::Train)) ||
      (exists(named, absent) && !equivalent(named, found, absent) &&
       identity_of_file(named) != identity_of_file(found))) {
    fail("{}: names {}, which is another file than {}. Check data.path.", place, excerpt(name), found.string());
  }
  return position;
}

}  // namespace tarn
