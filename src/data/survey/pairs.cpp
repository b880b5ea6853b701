// Tells folders of masks and of clean images from folders of classes, by their content first and their names second.
#include <Eigen/Core>

#include "config/text.hpp"
#include "data/pairs/masks.hpp"
#include "data/pairs/pair_reader.hpp"
#include "data/survey/inventory.hpp"
#include "system/paths.hpp"

namespace tarn::survey {
namespace {

constexpr size_t kMostGroups = 8;

bool is_named_mask(const Place& place) {
  return has_role_word(place, {"mask", "masks", "label", "labels", "annotations", "seg", "segmentation", "trimaps",
                               "SegmentationClass", "SegmentationObject", "gtFine", "labelsTr"});
}

bool is_named_clean(const Place& place) { return has_role_word(place, {"clean", "sharp", "hr", "high", "hq"}); }

bool is_named_target(const Place& place) {
  return is_named_mask(place) || is_named_clean(place) ||
         has_role_word(place, {"target", "targets", "gt", "truth", "groundtruth", "output", "outputs", "depth"});
}

bool is_named_input(const Place& place) {
  return has_role_word(place, {"image", "images", "img", "imgs", "JPEGImages", "input", "inputs", "frames"}) &&
         !is_named_target(place);
}

/// The share of the pixels that equal the one before.
double flatness(const Image& image) {
  const size_t step = to_size(image.channels * bytes_of(image.type));
  double equal = 0;
  for (size_t at = step; at < image.pixels.size(); at += step)
    equal += std::equal(&image.pixels[at - step], &image.pixels[at], &image.pixels[at]) ? 1 : 0;
  return equal / static_cast<double>(image.pixel_count());
}

Eigen::VectorXf rough_look(const Image& image) {
  const std::vector<float> values = sample_of(resize(middle_of(image, {1, image.height, image.width}), 16, 16));
  const Eigen::VectorXf grey = Eigen::MatrixXf::Map(values.data(), 256, image.channels).rowwise().mean();
  return (grey.array() - grey.mean()).matrix().normalized();
}

/// What a few pairs show.
struct PairEvidence {
  explicit PairEvidence(const UnpairedFiles& files) {
    constexpr size_t kOpened = 24;
    BadItems later(true);
    std::vector<PairedFiles> pairs = match_files(files, later);
    std::erase_if(pairs, [](const PairedFiles& own) { return own.target.empty(); });
    if (2 * pairs.size() < files.target_files.size() || 10 * pairs.size() < files.input_files.size()) return;
    for (size_t at = 0; at < pairs.size(); at += ceil_div(pairs.size(), kOpened)) {
      try {
        add(pairs[at]);
      } catch (const Error&) {
        continue;  // reading the data reports it
      }
    }
  }

  void add(const PairedFiles& files) {
    const Image input = read_image(files.input);
    const Image target = read_image(files.target);
    ++opened;
    flat_inputs += flatness(input) > 0.7 ? 1 : 0;
    alike += rough_look(input).dot(rough_look(target)) > 0.6F ? 1 : 0;
    if (flatness(target) <= 0.7) return;
    ++flat_targets;
    masks.merge(MaskSurvey(read_mask(files.target), path_text(files.target)));
  }
  bool most(int count) const { return 3 * count > 2 * opened; }

  int opened = 0;
  int flat_inputs = 0;
  int flat_targets = 0;
  int alike = 0;
  MaskSurvey masks;
};

/// `named` says whether the names of the files or of their folders mark the targets.
std::optional<Reading> reading_of(const UnpairedFiles& files, bool named, const Place& target, Setting keys) try {
  constexpr size_t kFewValues = 40;
  const PairEvidence seen(files);
  const bool are_objects = seen.masks.shapes.number_instances();
  const bool has_few = !seen.masks.colors.empty() && seen.masks.colors.size() <= kFewValues;
  Reading reading{&kind_of<Mask>(), Medium::Images, std::move(keys), {}};
  const std::string start =
      fmt::format("the images in {} have partners in {}, which ", path_text(files.inputs), path_text(files.targets));
  if (seen.most(seen.flat_targets) && (named || !seen.most(seen.flat_inputs)) && !is_named_clean(target) &&
      (has_few || are_objects || is_named_mask(target))) {
    if (are_objects) reading.kind = &kind_of<Instances>();
    reading.reason = start + (are_objects ? "have a number for each object" : "are masks with the same few values");
    return reading;
  }
  if (seen.opened == 0 || (!seen.most(seen.alike) &&
                           (!named || !has_role_word(target, {"target", "targets", "masks", "labels", "gt", "depth"}))))
    return std::nullopt;
  reading.kind = &kind_of<Image>();
  reading.reason = start + (seen.most(seen.alike) ? "show the same scenes" : "are no masks");
  if (!named || !seen.most(seen.alike) || is_named_mask(target)) reading.fit = Reading::Fit::Doubtful;
  return reading;
} catch (const Error&) {
  return std::nullopt;  // they do not pair
}

}  // namespace

std::vector<Reading> read_as_pairs(const Inventory& inventory, Places& inputs) {
  std::vector<Reading> readings;
  const std::map<std::string, Places> groups = by_role(inventory["image"]);
  if (const Places named = those(inputs, is_named_input); !named.empty() && groups.size() <= kMostGroups)
    inputs = named;
  const Places sources = inputs;
  for (const auto& [target_name, targets] : groups.size() <= kMostGroups ? groups : decltype(groups)()) {
    for (const auto& [name, own] : groups) {
      const bool is_source = std::ranges::find_first_of(own, sources) != own.end();
      if (name == target_name || !is_source || (is_named_target(*own.front()) && !is_named_target(*targets.front())))
        continue;
      const Places from = for_training(own);
      const Places to = for_training(targets);
      const bool named = is_named_target(*to.front()) && !is_named_target(*from.front());
      std::optional<Reading> reading =
          reading_of({common_path(from), common_path(to), some_files(from, SIZE_MAX / 2), some_files(to, SIZE_MAX / 2)},
                     named, *to.front(), data_keys(own, targets));
      // Where such folders do not pair, the reader says why.
      if (!reading && named && is_named_input(*from.front()) && is_named_mask(*to.front()))
        reading = {&kind_of<Mask>(), Medium::Images, data_keys(own, targets),
                   path_text(common_path(to)) + " is named as a folder of masks is"};
      if (!reading) continue;
      if (reading->fit == Reading::Fit::Plain)
        inputs =
            those(inputs, [&, &gone = targets](const Place& place) { return std::ranges::count(gone, &place) == 0; });
      readings.push_back(std::move(*reading));
    }
  }
  const auto is_marked = [](const std::filesystem::path& file) {
    return has_role_word({.role = {path_text(file.stem())}}, {"mask", "masks", "label", "labels", "seg", "gt"});
  };
  const Places all = inventory["image"];
  if (!readings.empty() || std::ranges::none_of(some_files(all, 997), is_marked)) return readings;
  // Masks may lie among their images, with a suffix.
  const std::filesystem::path folder = common_path(for_training(all));
  if (auto reading = reading_of(list_image_pairs(folder, folder), true, {.role = {"masks"}}, data_keys(all, all)))
    readings.push_back(std::move(*reading));
  return readings;
}

}  // namespace tarn::survey
