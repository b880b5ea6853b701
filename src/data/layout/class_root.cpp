// Tells the folders that are classes from those that are splits of a data set, or only wrap it.
#include <algorithm>
#include <map>
#include <set>

#include "config/text.hpp"
#include "data/media/decoder.hpp"
#include "data/readers.hpp"
#include "system/paths.hpp"
#include "tensor/fail.hpp"

namespace tarn {
namespace {

namespace fs = std::filesystem;

using Folders = std::vector<fs::path>;

std::string folder_key(const fs::path& folder) { return folded(path_text(folder.filename())); }

bool has_known_class(const Folders& folders, const Preprocessing& options) {
  std::set<std::string> classes;
  for (const std::string& name : options.classes) classes.insert(folded(name));
  return std::ranges::any_of(folders, [&](const fs::path& folder) { return classes.contains(folder_key(folder)); });
}

/// Goes down through folders that hold just one other, as in the train/train/ that unpacking an archive leaves.
fs::path unwrapped(fs::path folder, const Preprocessing& options) {
  const auto is_sample = [&](const fs::directory_entry& entry) { return Decoder(options).has_extension(entry); };
  for (Folders inner = subfolders(folder); inner.size() == 1; inner = subfolders(folder)) {
    std::error_code unreadable;
    if (has_known_class(inner, options) || fs::equivalent(folder, inner[0], unreadable)) break;
    const bool repeats =
        folder_key(inner[0]) == folder_key(folder) && split_hinted(path_text(folder.filename())) != SplitName::None;
    if (!repeats && (subfolders(inner[0]).empty() || !list_folder(inner[0], is_sample).empty())) break;
    folder = inner[0];
  }
  return folder;
}

/// Beside "bus" and "car", "train" is a class, and so are "freight_train" and "test_tube".
bool are_splits(const std::vector<NamedSplit>& splits, const Folders& folders, const Preprocessing& options) {
  const auto count = [&](SplitName NamedSplit::*kind, SplitName split) {
    return std::ranges::count(splits, split, kind);
  };
  const auto others = [&](SplitName NamedSplit::*kind) {
    return count(kind, SplitName::Validation) + count(kind, SplitName::Test);
  };
  if (count(&NamedSplit::split, SplitName::Train) > 0 && others(&NamedSplit::split) > 0) return true;
  const auto train = std::ranges::find(splits, SplitName::Train, &NamedSplit::hinted);
  if (train == splits.end() || others(&NamedSplit::hinted) == 0 || has_known_class(folders, options)) return false;
  if (count(&NamedSplit::hinted, SplitName::None) == 0) return true;
  const auto has_subfolders = [](const NamedSplit& split) { return !subfolders(split.name).empty(); };
  return has_subfolders(*train) && (splits.size() <= 4 || !std::ranges::all_of(splits, has_subfolders));
}

/// Throws if the classes could as well be the subfolders that most of `folders` have in common.
void check_level_of_classes(const fs::path& root, const ReadRequest& request) {
  const Folders folders = subfolders(root);
  if (has_known_class(folders, request.options) || request.options.groups == "folder") return;
  std::set<std::string> outer;
  for (const fs::path& folder : folders) outer.insert(folder_key(folder));
  std::map<std::string, size_t> inner;
  for (const fs::path& folder : folders) {
    size_t copies = 0;
    for (const fs::path& subfolder : subfolders(unwrapped(folder, request.options))) {
      ++inner[folder_key(subfolder)];
      copies += outer.count(folder_key(subfolder));
    }
    if (copies > 1 && copies + 1 == folders.size()) {
      fail("{}: seems to be a copy of the classes beside it. Move it away, or list the classes in data.classes.",
           path_text(folder));
    }
  }
  std::vector<std::string> shared;
  for (const auto& [name, count] : inner) {
    if (count > 1 && 2 * count > folders.size()) shared.push_back(name);
  }
  if (shared.size() < 2) return;
  const int64_t classes = request.hints.classes();
  const auto is_split = [](const std::string& name) { return split_hinted(name) != SplitName::None; };
  const bool outer_fit =
      std::ssize(folders) == classes && std::ssize(inner) != classes && !std::ranges::all_of(outer, is_split);
  const std::string outer_names = some_of({outer.begin(), outer.end()});
  if (!outer_fit && !std::ranges::all_of(shared, is_split)) {
    fail(
        "{}: the classes could be its folders ({}) or the ones inside each ({}). For the former, list them in "
        "data.classes. For the latter, name the training folder in data.path and the test folder in data.test_path.",
        path_text(root), outer_names, some_of(shared));
  }
  request.notes.push_back(
      fmt::format("{}: the classes are its folders ({}), and those inside each ({}) are read as one", path_text(root),
                  outer_names, some_of(shared)));
}

std::optional<fs::path> find_split(const fs::path& path, const ReadRequest& request) {
  const Folders folders = subfolders(path);
  std::vector<NamedSplit> splits;
  for (const fs::path& folder : folders) {
    const std::string name = path_text(folder.filename());
    splits.push_back({split_named(name), split_hinted(name), path_text(folder)});
  }
  if (!are_splits(splits, folders, request.options)) {
    return request.split == Split::Train ? std::optional(path) : std::nullopt;
  }
  // The folders are known to be splits, so the hints can be trusted.
  if (std::ranges::none_of(splits, [](const NamedSplit& named) { return named.split > SplitName::Train; })) {
    for (NamedSplit& named : splits) named.split = named.hinted > SplitName::Train ? named.hinted : named.split;
  }
  const auto chosen = choose_split(splits, request);
  return chosen ? std::optional(unwrapped(folders[*chosen], request.options)) : std::nullopt;
}

}  // namespace

std::optional<fs::path> find_class_root(const ReadRequest& request) {
  const fs::path path = request.layout.path.has_filename() ? request.layout.path : request.layout.path.parent_path();
  const fs::path top = unwrapped(path, request.options);
  std::optional<fs::path> root = find_split(top, request);
  if (!root) return std::nullopt;
  if (request.split == Split::Test && subfolders(*root).empty()) {
    request.notes.push_back(path_text(*root) + " has no class folders, so it is not used for testing");
    return std::nullopt;
  }
  if (*root == top && top != path) request.notes.push_back("the class folders are in " + path_text(top));
  if (request.for_training) check_level_of_classes(*root, request);
  return root;
}

}  // namespace tarn
