// Which files a folder holds, and where.
#include "data/survey/inventory.hpp"

#include <fmt/format.h>

#include "config/text.hpp"
#include "data/boxes/annotations.hpp"
#include "data/media/sound.hpp"
#include "system/paths.hpp"

namespace tarn::survey {
namespace {

namespace fs = std::filesystem;

using StatedSplits = std::vector<std::pair<fs::path, SplitName>>;

std::string type_of(const fs::path& file) {
  if (has_image_extension(file)) return "image";
  if (has_sound_extension(file)) return "recording";
  if (const std::string_view format = format_of_file(file); !format.empty()) return format == "csv" ? "table" : "array";
  if (!is_annotation_file(file)) return {};
  return is_for_one_image(file) ? folded(path_text(file.extension())) : "list";
}

/// A file may name a folder as seen from another folder or machine, so its ends are tried too.
fs::path find_below(const fs::path& base, const fs::path& named) {
  std::error_code absent;
  for (auto first = named.begin(); first != named.end(); ++first) {
    fs::path end;
    for (auto name = first; name != named.end(); ++name) end /= *name;
    // Roboflow writes ../train for a folder beside the file.
    if (*first != ".." && fs::exists(base / end, absent)) return ((base / end).lexically_normal() / "").parent_path();
  }
  return fs::exists(base / named, absent) ? ((base / named).lexically_normal() / "").parent_path() : fs::path();
}

/// The folders of images that a data.yaml names, each also as that of its labels. It moves `root` to hold them.
StatedSplits splits_in(const fs::path& file, const YoloDescription& yaml, fs::path& root) {
  if (std::ranges::count(yaml.splits, "several") > 0)
    fail("{}: lists several folders for one split. Put them into one.", path_text(file));
  const fs::path own = fs::path(yaml.root).filename();
  for (const fs::path& base : {root / yaml.root, root, root / own, root / "datasets" / own}) {
    const fs::path train = yaml.splits[0].empty() ? fs::path() : find_below(base, yaml.splits[0]);
    if (train.empty()) continue;
    if (!is_inside(train, root))
      root = is_inside(train, base) ? base.lexically_normal() : train.parent_path().parent_path();
    StatedSplits stated;
    for (size_t at = 0; at < yaml.splits.size() && is_folder(train); ++at) {
      const fs::path images = yaml.splits[at].empty() ? fs::path() : find_below(base, yaml.splits[at]);
      if (!is_folder(images) || (at > 0 && images == train)) continue;
      std::string labels = "/" + path_text(images) + "/";
      if (const size_t name = labels.rfind("/images/"); name != std::string::npos)
        labels.replace(name + 1, 6, "labels");
      for (const fs::path& folder : {images, fs::path(labels.substr(1, labels.size() - 2))})
        stated.emplace_back(folder, static_cast<SplitName>(at + 1));
    }
    return stated;
  }
  fail("{}: train must be a folder or a list of images, but {} is not there", path_text(file), excerpt(yaml.splits[0]));
}

std::vector<std::string> role_of(const fs::path& below) {
  std::vector<std::string> role;
  for (const fs::path& name : below) {
    std::vector<std::string> words = words_of(path_text(name));
    std::erase_if(words, [](const std::string& word) { return split_hinted(word) != SplitName::None; });
    if (!words.empty()) role.push_back(fmt::format("{}", fmt::join(words, " ")));
  }
  return role;
}

/// A side of a split: the places that are named for it, or else those that are named for none.
Places side_of(const Places& places, SplitName split) {
  const Places own = those(places, [&](const Place& place) { return place.split == split; });
  return !own.empty() ? own : those(places, [](const Place& place) { return place.split == SplitName::None; });
}

}  // namespace

Inventory::Inventory(const fs::path& path) : root(path.has_filename() ? path : path.parent_path()) {
  const bool is_yaml = has_extension(path, {".yaml", ".yml"}) && !is_folder(path);
  std::vector<fs::path> yamls{path};
  if (is_yaml) root = path.has_parent_path() ? path.parent_path() : ".";
  if (!is_yaml)
    yamls = !is_folder(root) ? std::vector<fs::path>() : list_folder(root, [](const fs::path& file) {
      return has_extension(file, {".yaml", ".yml"});
    });
  StatedSplits stated;
  try {
    if (yamls.size() == 1) {
      const YoloDescription yaml = read_yolo_description(yamls.front());
      classes = yaml.names;
      // One that was only found must not lead to other data than that in its folder.
      fs::path moved = root;
      stated = splits_in(yamls.front(), yaml, moved);
      if (is_yaml) root = moved;
      if (root != moved) stated.clear();
    }
  } catch (const Error&) {
    if (is_yaml) throw;
  }
  std::map<std::pair<std::string, std::string>, std::vector<std::string>> found;
  for_each_file(root, [&](const fs::path& file) {
    const std::string type = type_of(file);
    const bool stands_alone = type == "table" || type == "array" || type == "list";
    if (!type.empty()) found[{type, path_text(stands_alone ? file : file.parent_path())}].push_back(path_text(file));
  });
  for (auto& [key, files] : found) {
    const fs::path own = key.second;
    const fs::path below = own == root ? fs::path() : own.lexically_relative(root);
    Place place{own, split_hinted(path_text(below)), role_of(below), std::move(files)};
    const auto named = std::ranges::find_if(stated, [&](const auto& entry) { return is_inside(own, entry.first); });
    if (named != stated.end()) place.split = named->second;
    std::error_code absent;
    const auto is_marked = [&](const fs::path& folder) {
      return exists(folder / ".tarn-predictions", absent) || exists(folder / ".lock", absent);
    };
    const bool is_own_output =
        own != root && (is_marked(own) || (own.parent_path() != root && is_marked(own.parent_path())));
    if (!is_own_output && (stated.empty() || named != stated.end())) places[key.first].push_back(std::move(place));
  }
}

Places Inventory::operator[](const std::string& type) const {
  const auto own = places.find(type);
  Places all(own != places.end() ? own->second.size() : 0);
  for (size_t at = 0; at < all.size(); ++at) all[at] = &own->second[at];
  return all;
}

std::string Inventory::contents() const {
  std::vector<std::string> parts;
  for (const auto& entry : places) {
    const size_t count = count_files((*this)[entry.first]);
    const std::string noun = entry.first == "list" ? ".json or .xml" : entry.first;
    parts.push_back(fmt::format("{} {}{}{}", count, noun, noun.starts_with('.') ? " file" : "", count == 1 ? "" : "s"));
  }
  return parts.empty() ? "no images, recordings, tables or arrays" : some_of(parts);
}

size_t count_files(const Places& places) {
  size_t count = 0;
  for (const Place* place : places) count += place->files.size();
  return count;
}

std::vector<fs::path> some_files(const Places& places, size_t most) {
  const size_t stride = std::max<size_t>(ceil_div(count_files(places), most), 1);
  std::vector<fs::path> files;
  for (size_t at = 0; const Place* place : places) {
    for (const std::string& file : place->files) {
      if (at++ % stride == 0) files.emplace_back(file);
    }
  }
  return files;
}

fs::path common_path(const Places& places) {
  fs::path common = places.front()->path;
  for (const Place* place : places) {
    fs::path both;
    for (auto name = common.begin(), end = std::ranges::mismatch(common, place->path).in1; name != end; ++name)
      both /= *name;
    common = both;
  }
  return common.empty() ? "." : common;
}

Places those(Places places, const std::function<bool(const Place&)>& keep) {
  std::erase_if(places, [&](const Place* place) { return !keep(*place); });
  return places;
}

bool has_role_word(const Place& place, std::initializer_list<std::string_view> words) {
  return std::ranges::any_of(words_of(fmt::format("{}", fmt::join(place.role, " "))),
                             [&](const std::string& word) { return is_one_of(word, words); });
}

bool are_split(const Places& places) {
  return std::ranges::count(places, SplitName::Train, &Place::split) > 0 &&
         std::ranges::any_of(places, [](const Place* place) { return place->split > SplitName::Train; });
}

Places for_training(const Places& places) { return are_split(places) ? side_of(places, SplitName::Train) : places; }

std::map<std::string, Places> by_role(const Places& places) {
  std::map<std::string, Places> groups;
  if (places.empty()) return groups;
  const Places trained = those(
      places, [&, split = are_split(places)](const Place& place) { return !split || place.split <= SplitName::Train; });
  std::vector<std::string> shared = trained.front()->role;
  for (const Place* place : trained) shared.erase(std::ranges::mismatch(shared, place->role).in1, shared.end());
  for (const Place* place : places) {
    const auto [end, next] = std::ranges::mismatch(shared, place->role);
    if (end == shared.end()) groups[next != place->role.end() ? *next : ""].push_back(place);
  }
  return groups;
}

Setting data_keys(const Places& inputs, const Places& targets) {
  Setting keys;
  const auto name = [&](const std::string& prefix, const Places& own_inputs, const Places& own_targets) {
    keys.set(prefix + "path", encode(common_path(own_inputs)));
    if (!targets.empty()) keys.set(prefix + "targets", encode(common_path(own_targets)));
  };
  const auto are_apart = [](const Places& train, const Places& test) {
    return !is_inside(common_path(test), common_path(train)) && !is_inside(common_path(train), common_path(test));
  };
  const SplitName first = side_of(inputs, SplitName::Train).empty() ? SplitName::Validation : SplitName::Train;
  const Places train_inputs = side_of(inputs, first);
  const Places train_targets = side_of(targets, first);
  const bool has_training = !train_inputs.empty() && train_targets.empty() == targets.empty();
  name("", has_training ? train_inputs : inputs, has_training ? train_targets : targets);
  for (const SplitName split : {SplitName::Validation, SplitName::Test}) {
    const Places test_inputs = side_of(inputs, split);
    const Places test_targets = side_of(targets, split);
    if (!has_training || split == first || test_inputs.empty() || test_targets.empty() != targets.empty() ||
        (test_inputs.front()->split != split && (targets.empty() || test_targets.front()->split != split)))
      continue;
    // A file that lists its images can pick them from any folder.
    const bool inputs_do =
        are_apart(train_inputs, test_inputs) || (!targets.empty() && !is_folder(common_path(test_targets)));
    if (inputs_do && (targets.empty() || are_apart(train_targets, test_targets))) {
      name("test_", test_inputs, test_targets);
    } else {
      name("", inputs, targets);
    }
    break;
  }
  return keys;
}

}  // namespace tarn::survey
