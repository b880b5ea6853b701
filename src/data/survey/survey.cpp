// Targets of their own go before the names of folders, which are classes only where nothing else labels the files.
#include "config/files.hpp"
#include "config/text.hpp"
#include "data/images/image.hpp"
#include "data/survey/inventory.hpp"
#include "system/paths.hpp"

namespace tarn {
namespace survey {
namespace {

bool is_good(const Place& place) {
  return is_one_of(path_text(place.path.filename()), {"good", "normal"}) ||
         (!place.role.empty() && is_one_of(place.role.front(), {"good", "normal"}));
}

/// Such as "images", "batch 2" or a date.
bool is_no_class(const std::string& name) {
  const std::string word = name.substr(0, name.find_first_of(" 0123456789"));
  const bool is_date = word.empty() && std::ranges::count_if(name, [](char c) { return c >= '0' && c <= '9'; }) >= 6 &&
                       name.starts_with("20");
  const bool is_numbered = name.find_first_of("0123456789") != std::string::npos;
  return is_date || is_one_of(name, {"images", "imgs", "inputs", "annotations", "labels", "targets"}) ||
         (is_numbered && is_one_of(word, {"batch", "part", "fold", "patient", "subject", "case", "session", "video",
                                          "cam", "camera", "day", "run", "scan", "images"}));
}

std::vector<Reading> read_by_folders(const Places& all, Medium medium) {
  using enum Reading::Fit;
  const Places inputs =
      those(all, [](const Place& place) { return place.role.empty() || place.role.front() != "ground truth"; });
  if (inputs.empty()) return {};
  const Places trained = for_training(inputs);
  std::vector<std::string> names;
  for (const auto& [name, places] : by_role(trained)) {
    if (!name.empty() || places.front()->split != SplitName::None)
      names.push_back(name.empty() ? path_text(places.front()->path.filename()) : name);
  }
  const Setting whole(Setting::Table{{"path", encode(common_path(inputs))}});
  const Reading classes{&kind_of<Label>(), medium, whole,
                        fmt::format("the files lie in {} folders: {}", names.size(), some_of(names)),
                        std::ranges::any_of(names, is_no_class) ? Doubtful : Plain};
  if (medium == Medium::Sounds) return names.size() > 1 ? std::vector{classes} : std::vector<Reading>();
  const size_t good = count_files(those(trained, is_good));
  const size_t others = count_files(trained) - good;
  if (good > 0 && others == 0)
    return {{&kind_of<Anomaly>(), medium, whole, "all training images lie in a folder named good or normal"}};
  if (names.size() > 1 && good < 10 * others) return {classes};
  if (names.size() > 1) return {classes, {&kind_of<Anomaly>(), medium, whole, "nearly all images are good ones"}};
  const Setting keys = data_keys(inputs, {});
  return {{&kind_of<Image>(), medium, keys, "no labels were found, but the images can be the clean ones for a denoiser",
           Doubtful, "data.noise=25"},
          {&kind_of<Image>(), medium, keys, "they can be the large ones for a model that enlarges", Doubtful,
           "data.downscale=2"},
          {&kind_of<Anomaly>(), medium, keys, "they can all be good ones, for a model that finds defects", Doubtful}};
}

/// The channels that a few images need, and their usual size.
std::vector<int64_t> usual_shape(const Places& images) {
  std::vector<std::vector<int64_t>> shapes;
  int64_t channels = 1;
  for (const std::filesystem::path& file : some_files(images, 15)) {
    try {
      const Image image = read_image(file);
      channels = std::max(channels, needed_channels(image));
      shapes.push_back({0, image.height, image.width});
    } catch (const Error&) {
      continue;  // reading the data reports it
    }
  }
  if (shapes.empty()) return {};
  std::ranges::sort(shapes);
  shapes[shapes.size() / 2].front() = channels;
  return shapes[shapes.size() / 2];
}

std::vector<Reading> read_as_media(const Inventory& inventory, Medium medium, const Setting& given) {
  const Places all = inventory[medium == Medium::Images ? "image" : "recording"];
  std::vector<Reading> by_folders = read_by_folders(all, medium);
  // The masks of defects are named as the good images are, but are not theirs.
  if (by_folders.size() == 1 && by_folders.front().kind->traits.is_spatial && are_split(all)) return by_folders;
  Places inputs = all;
  std::vector<Reading> readings;
  const auto add = [&](std::vector<Reading> more) { std::ranges::move(more, std::back_inserter(readings)); };
  if (medium == Medium::Images) add(read_as_pairs(inventory, inputs));
  if (inputs.empty()) inputs = all;
  if (medium == Medium::Images) add(read_as_annotated(inventory, inputs));
  const bool has_targets = std::ranges::count(readings, Reading::Fit::Plain, &Reading::fit) > 0;
  for (Reading& reading : readings) {
    // Beside annotations, pictures of the same scenes only show those.
    if (has_targets && reading.kind->traits.is_image && reading.fit == Reading::Fit::Doubtful)
      reading.fit = Reading::Fit::Possible;
  }
  if (!has_targets) add(read_as_listed(inventory, inputs, medium, given));
  const bool has_any = std::ranges::count(readings, Reading::Fit::Possible, &Reading::fit) < std::ssize(readings);
  for (Reading& reading : by_folders) {
    if (has_targets || (has_any && reading.fit == Reading::Fit::Doubtful)) reading.fit = Reading::Fit::Possible;
    readings.push_back(std::move(reading));
  }
  const std::vector<int64_t> shape =
      medium == Medium::Images ? usual_shape(for_training(inputs)) : std::vector<int64_t>();
  for (Reading& reading : readings)
    std::tie(reading.shape, reading.samples) = std::pair(shape, count_files(for_training(inputs)));
  return readings;
}

}  // namespace
}  // namespace survey

bool is_data_path(const std::filesystem::path& path) {
  return is_folder(path) || has_extension(path, {".yaml", ".yml"}) || !format_of_file(path).empty();
}

FolderSurvey survey_folder(const std::filesystem::path& path, const Setting& given) {
  using namespace survey;
  if (!is_folder(path)) open_input(path);
  const Inventory inventory(path);
  const size_t images = count_files(inventory["image"]);
  const size_t sounds = count_files(inventory["recording"]);
  // A figure may lie beside tables or arrays.
  const bool has_numbers = !inventory["table"].empty() || !inventory["array"].empty();
  FolderSurvey found{inventory.contents(), {}, {}};
  found.readings = images + sounds > (has_numbers ? 3 : 0)
                       ? read_as_media(inventory, images >= sounds ? Medium::Images : Medium::Sounds, given)
                       : read_as_numbers(inventory, given);
  Places all;
  for (const auto& entry : inventory.places) std::ranges::copy(inventory[entry.first], std::back_inserter(all));
  const Places tested = those(all, [](const Place& place) { return place.split == SplitName::Test; });
  if (!tested.empty() && std::ranges::count(all, SplitName::Validation, &Place::split) > 0 &&
      std::ranges::count(all, SplitName::Train, &Place::split) > 0)
    found.spare = common_path(tested) == inventory.root ? tested.back()->path : common_path(tested);
  for (const Place* place : inventory["image"]) std::ranges::copy(place->files, std::back_inserter(found.images));
  return found;
}

}  // namespace tarn
