// Finds the target file of each input file.
#include <algorithm>
#include <map>
#include <set>

#include "config/text.hpp"
#include "data/images/image.hpp"
#include "data/readers.hpp"
#include "system/mapped_file.hpp"
#include "system/paths.hpp"
#include "tensor/fail.hpp"

namespace tarn {
namespace {

namespace fs = std::filesystem;
using Files = std::vector<fs::path>;
using Stems = std::vector<std::string>;

constexpr std::string_view kWordEnds = "_-. ";

/// Without the last word, if all have it, as in a_img and b_img.
Stems without_shared_end(Stems stems) {
  if (stems.empty()) return stems;
  const std::string end = stems[0].substr(std::min(stems[0].find_last_of(kWordEnds), stems[0].size()));
  if (!std::ranges::all_of(stems, [&](const std::string& stem) { return stem.ends_with(end); })) return stems;
  for (std::string& stem : stems) stem.resize(stem.size() - end.size());
  return stems;
}

/// Without what comes before the first digit, if all have it, as in image1 and image2.
Stems without_shared_start(Stems stems) {
  const auto start_of = [](const std::string& stem) { return stem.substr(0, stem.find_first_of("0123456789")); };
  if (stems.empty() || start_of(stems[0]) == stems[0] ||
      std::ranges::count(stems, start_of(stems[0]), start_of) < std::ssize(stems))
    return stems;
  for (std::string& stem : stems) stem.erase(0, start_of(stem).size());
  return stems;
}

Stems stems_of(const Files& files, const fs::path& root, bool with_folders) {
  Stems stems;
  for (const fs::path& file : files)
    stems.push_back(
        folded(path_text((with_folders ? file.lexically_relative(root) : file.filename()).replace_extension())));
  return stems;
}

/// For each target, the input whose stem is the longest start of its own that ends at a word.
std::vector<std::optional<size_t>> inputs_of(const Stems& targets, const Stems& inputs, bool needs_suffix = false) {
  std::map<std::string_view, size_t> positions;
  for (size_t position = 0; position < inputs.size(); ++position) positions.emplace(inputs[position], position);
  std::vector<std::optional<size_t>> found;
  for (const std::string_view key : targets) {
    std::optional<size_t>& input = found.emplace_back();
    for (size_t end = key.size(); !input && end != std::string::npos && end > 0;
         end = key.find_last_of(kWordEnds, end - 1)) {
      const bool has_word = std::ranges::any_of(key.substr(end), [](char c) { return c >= 'a' && c <= 'z'; });
      const auto entry = positions.find(key.substr(0, end));
      if (entry != positions.end() && (has_word || (end == key.size() && !needs_suffix))) input = entry->second;
    }
  }
  return found;
}

bool has_word(const fs::path& path, std::initializer_list<std::string_view> wanted) {
  return std::ranges::any_of(words_of(path_text(path)),
                             [&](const std::string& word) { return is_one_of(word, wanted); });
}

/// Cityscapes and Cellpose keep other renderings of a mask beside it.
void drop_other_renderings(Files& targets) {
  const auto is_mask = [](const fs::path& file) { return has_word(file.stem(), {"labelIds", "masks"}); };
  if (std::ranges::none_of(targets, is_mask)) return;
  std::erase_if(targets, [&](const fs::path& file) {
    return !is_mask(file) && has_word(file.stem(), {"color", "instanceIds", "labelTrainIds", "flows", "seg"});
  });
}

/// In one folder, a target has an input's stem and a suffix, or else is named as targets are.
void separate_targets(UnpairedFiles& files) {
  const Files all = std::exchange(files.input_files, {});
  const Stems stems = stems_of(all, files.inputs, true);
  const auto partners = inputs_of(stems, stems, true);
  const bool by_suffix = std::ranges::count(partners, std::optional<size_t>()) < std::ssize(all);
  files.target_files.clear();
  for (size_t i = 0; i < all.size(); ++i) {
    const bool is_target = by_suffix ? partners[i].has_value()
                                     : has_word(all[i].lexically_relative(files.inputs),
                                                {"mask", "masks", "label", "labels", "labelsTr", "labelsTs", "target",
                                                 "targets", "gt", "gtFine", "annotations", "flows", "seg"});
    (is_target ? files.target_files : files.input_files).push_back(all[i]);
  }
}

}  // namespace

bool is_inside(const fs::path& file, const fs::path& folder) {
  std::error_code absent;
  for (fs::path above = absolute_path(file); above.has_relative_path(); above = above.parent_path()) {
    if (fs::equivalent(above, folder, absent)) return true;
  }
  return false;
}

UnpairedFiles list_image_pairs(const fs::path& inputs, const fs::path& targets) {
  UnpairedFiles files{inputs, targets, list_image_files(inputs), targets.empty() ? Files() : list_image_files(targets)};
  if (!is_folder(targets)) return files;
  if (fs::equivalent(inputs, targets)) {
    separate_targets(files);
  } else if (is_inside(targets, inputs)) {
    std::erase_if(files.input_files, [&](const fs::path& file) { return is_inside(file, targets); });
  }
  drop_other_renderings(files.target_files);
  return files;
}

bool lists_names(const fs::path& file) {
  return has_extension(file, {".names"}) ||
         is_one_of(path_text(file.filename()), {"classes.txt", "labels.txt", "class_names.txt", "_darknet.labels"});
}

bool is_annotation_file(const fs::path& file) {
  if (!has_extension(file, {".txt"}))
    return has_extension(file, {".xml", ".json"}) && !has_extension(file.stem(), {".tif", ".png"});
  const std::string stem = folded(path_text(file.stem()));
  return !lists_names(file) && stem.find("readme") == std::string::npos && split_named(stem) == SplitName::None &&
         !is_one_of(stem, {"license", "trainval"});
}

bool starts_with_mark(const fs::path& file, std::string_view mark) {
  constexpr size_t kLookedAt = 4096;
  return MappedFile(file).text().substr(0, kLookedAt).find(mark) != std::string_view::npos;
}

bool is_for_one_image(const fs::path& file) {
  if (has_extension(file, {".xml"})) return !starts_with_mark(file, "<annotations");
  if (!has_extension(file, {".json"})) return has_extension(file, {".txt"});
  return starts_with_mark(file, R"("shapes")") || starts_with_mark(file, R"("imageData")");
}

// Either may lie among the inputs, and masks may have notes beside them.
bool has_annotated_targets(const DataOptions& request) {
  const bool is_test = !request.test_targets.empty() && (request.targets.empty() || !is_folder(request.path));
  const fs::path& targets = is_test ? request.test_targets : request.targets;
  const fs::path& inputs = is_test && !request.test_path.empty() ? request.test_path : request.path;
  if (!is_folder(targets)) return is_annotation_file(targets);
  bool has_annotations = false;
  bool has_images = false;
  for_each_file(targets, [&](const fs::path& file) {
    has_annotations = has_annotations || is_annotation_file(file);
    has_images = has_images || has_image_extension(file) || has_extension(file, {".npy"});
  });
  if (!has_annotations || !has_images || !is_inside(inputs, targets)) return has_annotations && !has_images;
  const UnpairedFiles files = list_image_pairs(targets, targets);
  return 2 * files.target_files.size() < files.input_files.size();
}

std::vector<PairedFiles> match_files(const UnpairedFiles& files, BadItems& bad) {
  if (!files.targets.empty() && !is_folder(files.inputs) && !is_folder(files.targets))
    return {{files.inputs, files.targets}};
  std::vector<PairedFiles> pairs;
  pairs.reserve(files.input_files.size());
  for (const fs::path& file : files.input_files) pairs.push_back({file, {}});
  if (files.targets.empty()) return pairs;

  const Stems names = stems_of(files.input_files, files.inputs, false);
  const bool with_folders = std::set(names.begin(), names.end()).size() < names.size();
  const Stems inputs = stems_of(files.input_files, files.inputs, with_folders);
  const Stems targets = stems_of(files.target_files, files.targets, with_folders);
  std::map<std::string_view, const fs::path*> known;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (const auto [entry, is_new] = known.try_emplace(inputs[i], &files.input_files[i]); !is_new) {
      fail("{} and {} have the same stem, so they cannot find their targets. Rename one.", path_text(*entry->second),
           path_text(files.input_files[i]));
    }
  }

  std::vector<std::optional<size_t>> found = inputs_of(targets, inputs);
  const auto found_none = [&] { return std::ranges::count(found, std::optional<size_t>()) == std::ssize(found); };
  if (found_none()) found = inputs_of(targets, without_shared_end(inputs));
  if (found_none()) found = inputs_of(without_shared_start(targets), without_shared_start(inputs));
  for (size_t i = 0; i < found.size(); ++i) {
    const fs::path& file = files.target_files[i];
    if (const std::optional<size_t> position = found[i]) {
      PairedFiles& pair = pairs[*position];
      if (!pair.target.empty()) {
        fail("{} and {} could both be the target of {}. Move one away.", path_text(pair.target), path_text(file),
             path_text(pair.input));
      }
      pair.target = file;
    } else if (known.contains(targets[i] + "_0001")) {
      fail("{}: its input has a file for each channel, as nnU-Net has them. Save those as one file.", path_text(file));
    } else if (!files.has_other_splits) {
      bad.add(fmt::format("{}: has no input of that name in {}", path_text(file), path_text(files.inputs)));
    }
  }
  return pairs;
}

}  // namespace tarn
