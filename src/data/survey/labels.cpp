// Annotations and tables that label a folder's images or recordings.
#include <fmt/format.h>

#include <unordered_set>

#include "config/text.hpp"
#include "data/boxes/annotations.hpp"
#include "data/survey/inventory.hpp"
#include "system/paths.hpp"

namespace tarn::survey {
namespace {

/// Files that differ only in their split, such as instances_train.json and instances_val.json.
std::vector<Places> sets_of_lists(const Places& lists) {
  std::map<std::vector<std::string>, Places> sets;
  for (const Place* list : lists) sets[list->role].push_back(list);
  std::vector<Places> all(sets.size());
  std::ranges::transform(sets, all.begin(), [](const auto& entry) { return entry.second; });
  return all;
}

void add_readings(const ShapeCounts& counts, const Setting& keys, const std::vector<std::string>& classes,
                  std::vector<Reading>& readings) {
  const std::string start = fmt::format("{} holds {} ", *keys["targets"].get_if<std::string>(), counts.format);
  const auto add = [&](const ValueKind& kind, const std::string& reason, Reading::Fit fit) {
    readings.push_back({&kind, Medium::Images, keys, start + reason, fit});
    readings.back().objects_per_image = static_cast<double>(counts.objects) / static_cast<double>(counts.images);
  };
  const auto add_classes = [&](const ValueKind& kind, const std::string& reason, Reading::Fit fit) {
    add(kind, reason, fit);
    if (counts.format == "YOLO's" && !classes.empty()) readings.back().data.set("classes", encode(classes));
  };
  using enum Reading::Fit;
  const bool has_poses = 2 * counts.poses > counts.objects;
  if (counts.poses > 0)
    add(kind_of<Keypoints>(), "points", has_poses && (counts.crowded == 0 || counts.objects == 0) ? Plain : Possible);
  if (counts.objects == 0) return;
  if (has_poses) {
    return add_classes(kind_of<Boxes>(),
                       "boxes with points, but the points of several objects in one image cannot be learned",
                       counts.crowded > 0 ? Doubtful : Possible);
  }
  const bool has_outlines = 4 * counts.outlines > counts.objects;
  if (counts.outlines > 0) {
    add_classes(kind_of<Mask>(), "outlines, which give each pixel a class", has_outlines ? Plain : Possible);
    add(kind_of<Instances>(), "outlines, which tell touching objects apart", has_outlines ? Plain : Possible);
  }
  add_classes(kind_of<Boxes>(),
              has_outlines          ? "outlines, which each have a box around them"
              : counts.outlines > 0 ? "boxes, and only a few outlines"
                                    : "boxes",
              Plain);
}

}  // namespace

std::vector<Reading> read_as_annotated(const Inventory& inventory, const Places& inputs) {
  constexpr size_t kOpened = 300;
  std::unordered_set<std::string> stems;
  const auto stem_of = [](const std::filesystem::path& file) { return folded(path_text(file.stem())); };
  for (const Place* place : inputs) std::ranges::transform(place->files, std::inserter(stems, stems.end()), stem_of);
  std::vector<Places> sets = sets_of_lists(inventory["list"]);
  for (const char* type : {".txt", ".xml", ".json"}) {
    const auto has_images = [&](const Place& place) {
      return std::ranges::any_of(place.files, [&](const std::string& file) { return stems.contains(stem_of(file)); });
    };
    if (Places own = those(inventory[type], has_images); !own.empty()) sets.push_back(std::move(own));
  }
  std::vector<Reading> readings;
  std::vector<Reading> faulty;
  for (const Places& targets : sets) {
    const Setting keys = data_keys(inputs, targets);
    const ShapeCounts counts = count_shapes(some_files(for_training(targets), kOpened));
    add_readings(counts, keys, inventory.classes, readings);
    if (counts.objects + counts.poses == 0 && !counts.format.empty())
      faulty.push_back(
          {&kind_of<Boxes>(), Medium::Images, keys,
           fmt::format("{} seems to hold {} annotations", path_text(common_path(targets)), counts.format)});
  }
  // The reader says what is wrong with those, where another guess would hide it.
  return readings.empty() ? faulty : readings;
}

std::vector<Reading> read_as_listed(const Inventory& inventory, const Places& inputs, Medium medium,
                                    const Setting& given) {
  const auto is_table_of_points = [](const Place& table) { return starts_with_mark(table.path, "bodyparts"); };
  if (const Places points = those(inventory["table"], is_table_of_points); !points.empty()) {
    const Places marked = those(points, [](const Place& table) { return has_role_word(table, {"CollectedData"}); });
    return {{&kind_of<Keypoints>(), medium, data_keys(inputs, marked.empty() ? points : marked),
             path_text(for_training(points).front()->path) + " is DeepLabCut's table of points"}};
  }
  constexpr size_t kMostTables = 16;
  std::vector<Reading> readings;
  for (const Places& tables : sets_of_lists(inventory["table"])) {
    if (has_role_word(*tables.front(), {"submission"}) || inventory["table"].size() > kMostTables) continue;
    const auto labels_of = [&](const Place& table) {
      Setting data = data_keys(inputs, {&table});
      if (given) data.merge(given);
      data.set("targets", encode(table.path));
      auto options = read_options<DataOptions>(data, "[data]");
      if (medium == Medium::Sounds) options.sample_rate = 1;
      if (table.split > SplitName::Train) options.path = common_path(inputs);
      return survey_listed_files(options);
    };
    const Places own = those(tables, [&](const Place& table) { return labels_of(table).has_value(); });
    if (own.empty()) continue;
    const ListedLabels labels = labels_of(*for_training(own).front()).value_or(ListedLabels());
    readings.push_back({labels.are_numbers   ? &kind_of<Array>()
                        : labels.has_several ? &kind_of<Labels>()
                                             : &kind_of<Label>(),
                        medium, data_keys(inputs, own),
                        fmt::format("{} gives each file {}", path_text(for_training(own).front()->path),
                                    labels.are_numbers   ? "a number"
                                    : labels.has_several ? "any number of labels"
                                                         : "one label"),
                        labels.repeats_folders ? Reading::Fit::Possible : Reading::Fit::Plain});
    if (!labels.doubt.empty())
      std::tie(readings.back().reason, readings.back().fit) = std::pair(labels.doubt, Reading::Fit::Doubtful);
  }
  return readings;
}

}  // namespace tarn::survey
