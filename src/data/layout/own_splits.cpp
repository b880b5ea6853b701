// Finds the splits that a data set gives its files one by one.
#include <algorithm>

#include "config/text.hpp"
#include "data/folders.hpp"
#include "data/readers.hpp"
#include "system/mapped_file.hpp"

namespace tarn {
namespace {

namespace fs = std::filesystem;
using FileSplits = std::map<fs::path, SplitName>;

constexpr auto kSplitOf = &FileSplits::value_type::second;

bool divides(const FileSplits& splits, size_t files) {
  const auto training = std::ranges::count(splits, SplitName::Train, kSplitOf);
  return 2 * splits.size() > files && training > 0 && training < std::ssize(splits);
}

/// From lists with a file on each line, as Darknet and Pascal VOC have them. Only the start of a line need be one.
FileSplits splits_in_lists(const fs::path& folder, const std::vector<fs::path>& files, const fs::path& root) {
  const auto split_of = [](const fs::path& list) { return split_named(list.stem().native()); };
  const auto lists = list_folder(folder, [&](const fs::path& entry) {
    return has_extension(entry, {".txt"}) && split_of(entry) != SplitName::None;
  });
  if (lists.size() < 2) return {};
  const FileIndex index(files, root);
  FileSplits splits;
  for (const fs::path& list : lists) {
    const MappedFile text(list);
    for_each_line(utf8_text(text.text(), list), [&](std::string_view line, int64_t /*number*/) {
      std::optional<size_t> file = index.guess(line);
      if (!file) file = index.guess(line.substr(0, line.find_first_of(" \t,;")));
      if (!file) return;
      SplitName& split = splits.try_emplace(files[*file], split_of(list)).first->second;
      split = std::min(split, split_of(list));  // what is trained on is not tested on too
    });
  }
  return splits;
}

}  // namespace

SplitName split_below(const fs::path& root, const fs::path& file) {
  return split_hinted((file == root ? file.filename() : file.lexically_relative(root)).native());
}

OwnSplits::OwnSplits(const std::vector<fs::path>& files, const fs::path& root, FileSplits stated)
    : splits_(std::move(stated)), files_(files.size()) {
  if (!is_folder(root)) return;
  if (!divides(splits_, files_)) {
    splits_.clear();
    for (const fs::path& file : files) {
      if (const SplitName split = split_below(root, file); split != SplitName::None) splits_[file] = split;
    }
  }
  const fs::path own = fs::canonical(root);
  for (const fs::path& top : {own, own.parent_path()}) {
    for (const char* inner : {".", "ImageSets/Main", "ImageSets/Segmentation"}) {
      if (divides(splits_, files_)) return;
      if (std::error_code unreadable; fs::directory_iterator(top / inner, unreadable) != fs::directory_iterator())
        splits_ = splits_in_lists(top / inner, files, root);
    }
  }
  if (!divides(splits_, files_)) splits_.clear();
}

SplitName OwnSplits::of(const fs::path& file) const {
  const auto entry = splits_.find(file);
  return entry == splits_.end() ? SplitName::None : entry->second;
}

bool OwnSplits::has(SplitName split) const { return std::ranges::count(splits_, split, kSplitOf) > 0; }

std::string OwnSplits::note(SplitName split) const {
  return fmt::format("the data has its own splits, so {} of its {} files are for {}, such as {}",
                     std::ranges::count(splits_, split, kSplitOf), files_,
                     split == SplitName::Train ? "training" : "testing",
                     std::ranges::find(splits_, split, kSplitOf)->first.string());
}

}  // namespace tarn
