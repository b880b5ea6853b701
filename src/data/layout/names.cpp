// What the names of files and folders, and lists of those, say about the format and the splits of a data set.
#include <algorithm>
#include <set>

#include "config/text.hpp"
#include "data/readers.hpp"
#include "system/mapped_file.hpp"
#include "system/paths.hpp"
#include "tensor/fail.hpp"

namespace tarn {
namespace {

namespace fs = std::filesystem;

/// Throws if none or several suit the path.
std::string infer_format(const fs::path& path) {
  std::error_code problem;
  if (fs::is_regular_file(path, problem)) {
    const std::string_view format = format_of_file(path);
    if (format.empty()) fail("{}: its name does not tell the format. Set data.format.", path_text(path));
    return std::string(format);
  }
  std::set<std::string_view> formats;
  size_t folders = 0;
  bool has_training_table = false;
  for_each_entry(path, [&](const fs::directory_entry& entry) {
    if (entry.is_directory(problem)) {
      ++folders;
      if (split_named(path_text(entry.path().filename())) == SplitName::Train) formats.insert("images");
    } else {
      const std::string_view format = format_of_file(entry);
      formats.insert(format);
      has_training_table |=
          format == "csv" && folded(path_text(entry.path().stem())).find("train") != std::string::npos;
    }
  });
  formats.erase("");
  // Tables beside class folders are usually lists of the images.
  if (formats.contains("images") || (folders > 1 && !has_training_table)) formats.erase("csv");
  if (formats.empty() && folders > 0) return "images";
  if (formats.size() == 1) return std::string(*formats.begin());
  if (formats.empty()) {
    fail("{}: found no folders of images, one for each class, and no IDX, CIFAR, CSV, .npy, .npz or safetensors files",
         path_text(path));
  }
  fail("{}: could be read as {} or as {}. Set data.format.", path_text(path), *formats.begin(), *formats.rbegin());
}

using FileSplits = std::map<fs::path, SplitName>;

constexpr auto kSplitOf = &FileSplits::value_type::second;

bool divides(const FileSplits& splits, size_t files) {
  const auto training = std::ranges::count(splits, SplitName::Train, kSplitOf);
  return 2 * splits.size() > files && training > 0 && training < std::ssize(splits);
}

/// From lists with a file on each line, as Darknet and Pascal VOC have them. Only the start of a line need be one.
FileSplits splits_in_lists(const fs::path& folder, const std::vector<fs::path>& files, const fs::path& root) {
  const auto split_of = [](const fs::path& list) { return split_named(path_text(list.stem())); };
  const auto lists = list_folder(folder, [&](const fs::path& entry) {
    return has_extension(entry, {".txt"}) && split_of(entry) != SplitName::None;
  });
  if (lists.size() < 2) return {};
  const FileIndex index(files, root);
  FileSplits splits;
  for (const fs::path& list : lists) {
    const MappedFile text(list);
    for_each_line(utf8_text(text.text(), path_text(list)), [&](std::string_view line, int64_t /*number*/) {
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

std::vector<std::string> words_of(std::string_view name) {
  std::vector<std::string> words(1);
  for (const char c : folded(name)) {
    if (std::string_view("_-. /").find(c) == std::string_view::npos) {
      words.back() += c;
    } else {
      words.emplace_back();
    }
  }
  std::erase(words, "");
  return words;
}

SplitName split_named(std::string_view word) {
  if (is_one_of(word, {"train", "training"})) return SplitName::Train;
  if (is_one_of(word, {"val", "valid", "validation"})) return SplitName::Validation;
  return is_one_of(word, {"test", "testing", "t10k"}) ? SplitName::Test : SplitName::None;
}

SplitName split_hinted(std::string_view name) {
  for (std::string word : words_of(name)) {
    word.erase(word.find_last_not_of("0123456789") + 1);
    if (word.starts_with('x') || word.starts_with('y')) word.erase(0, 1);
    for (const std::string_view end : {"", "set", "data", "dataset", "images", "imgs", "x", "y"}) {
      if (!word.ends_with(end)) continue;
      const std::string_view start = std::string_view(word).substr(0, word.size() - end.size());
      if (is_one_of(start, {"dev", "eval", "evaluation"})) return SplitName::Validation;
      if (start == "holdout") return SplitName::Test;
      if (const SplitName split = split_named(start); split != SplitName::None && start != "t10k") return split;
    }
  }
  return SplitName::None;
}

std::optional<size_t> choose_split(const std::vector<NamedSplit>& candidates, const ReadRequest& request) {
  if (candidates.size() == 1) return request.split == Split::Train ? std::optional<size_t>(0) : std::nullopt;
  // Two candidates that are named alike are an error only for a split that is needed.
  const auto only = [&](SplitName NamedSplit::*kind, SplitName split, bool needed) -> std::optional<size_t> {
    const auto first = std::ranges::find(candidates, split, kind);
    if (first == candidates.end()) return std::nullopt;
    const auto other = std::ranges::find(first + 1, candidates.end(), split, kind);
    if (other == candidates.end()) return static_cast<size_t>(first - candidates.begin());
    if (!needed) return std::nullopt;
    fail("{} and {} could both be meant. Name one in data.path or data.test_path.", first->name, other->name);
  };
  const bool training = request.split == Split::Train;
  auto train = only(&NamedSplit::split, SplitName::Train, training);
  auto validation = only(&NamedSplit::split, SplitName::Validation, !training);
  auto test = only(&NamedSplit::split, SplitName::Test, !training);
  if (!train && !validation && !test) {
    validation = only(&NamedSplit::hinted, SplitName::Validation, false);
    test = only(&NamedSplit::hinted, SplitName::Test, false);
  }
  if (!train) train = only(&NamedSplit::hinted, SplitName::Train, training);
  if (!train) train = only(&NamedSplit::split, SplitName::None, training);

  if (!training) {
    const auto chosen = validation ? validation : test;
    if (!chosen) return std::nullopt;
    request.notes.push_back("testing on " + candidates[*chosen].name);
    if (validation && test) request.notes.back() += "; set data.test_path to test on " + candidates[*test].name;
    return chosen;
  }
  if (!train || !request.for_training) return train;
  std::vector<std::string> unused;
  for (size_t i = 0; i < candidates.size(); ++i) {
    const bool may_be_tested = candidates[i].split > SplitName::Train || i == validation || i == test;
    if (i != train && !may_be_tested) unused.push_back(candidates[i].name);
  }
  request.notes.push_back("training on " + candidates[*train].name);
  if (!unused.empty()) request.notes.back() += "; used only if data.test_path names it: " + some_of(unused);
  return train;
}

SplitName split_below(const fs::path& root, const fs::path& file) {
  return split_hinted(path_text((file == root ? file.filename() : file.lexically_relative(root))));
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
  const fs::path own = real_path(root);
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
                     path_text(std::ranges::find(splits_, split, kSplitOf)->first));
}

std::string_view format_of_file(const fs::path& file) {
  if (has_extension(file, {".csv", ".tsv"})) return "csv";
  if (has_extension(file, {".npy", ".npz"})) return "npy";
  if (has_extension(file, {".safetensors"})) return "safetensors";
  const std::string name = folded(path_text(file.filename()));
  if (name.ends_with(".bin") &&
      (name.find("_batch") != std::string::npos || name == "train.bin" || name == "test.bin")) {
    return "cifar";
  }
  const auto words = words_of(name);
  const auto is_idx = [](const std::string& word) { return word.size() == 4 && word.starts_with("idx"); };
  return !name.ends_with(".png") && std::ranges::any_of(words, is_idx) ? "idx" : "";
}

Layout training_layout(const DataOptions& request) {
  Layout layout{request.format, request.path, request.targets, request.labels_path};
  if (layout.format == "auto") layout.format = layout.targets.empty() ? infer_format(layout.path) : "images";
  if (layout.format == "images" && request.sample_rate > 0) layout.format = "audio";
  return layout;
}

std::optional<Layout> test_layout(const DataOptions& request, const std::string& trained) {
  if (request.test_path.empty() && request.test_targets.empty()) return std::nullopt;
  Layout layout{trained, request.test_path.empty() ? request.path : request.test_path, request.test_targets,
                request.test_labels_path};
  try {
    const std::string format = layout.targets.empty() ? infer_format(layout.path) : "images";
    if (!trained.starts_with(format)) layout.format = format;
  } catch (const Error&) {
    if (trained == "auto") throw;
  }
  return layout;
}

}  // namespace tarn
