// The classes of annotated objects. They keep the order and the numbers that their files give them.
#include "config/text.hpp"
#include "data/boxes/annotations.hpp"
#include "data/classes.hpp"
#include "system/paths.hpp"

namespace tarn {
namespace {

/// The position of a class among those that are declared, or else the end.
size_t declared_position(const std::vector<std::string>& declared, const std::string& name) {
  auto known = std::ranges::find(declared, name);
  if (known == declared.end()) known = std::ranges::find(declared, folded(name), folded);
  return to_size(known - declared.begin());
}

}  // namespace

bool is_background(std::string_view name) { return is_one_of(name, {"background", "_background_"}); }

// Without a file of names, a number is one of `label_numbers`, or a position among named classes, or itself a name.
std::string ObjectReader::name_of_number(int64_t number, const std::vector<std::string>& declared,
                                         const std::string& place) const {
  const std::vector<int64_t>& numbers = options.label_numbers;
  if (declared.empty() && !numbers.empty() && !options.classes.empty()) {
    const auto known = std::ranges::find(numbers, number);
    if (known == numbers.end()) fail("{}: the class {} is not among data.label_numbers", place, number);
    return options.classes[to_size(known - numbers.begin())];
  }
  std::span<const std::string> names = declared.empty() ? options.classes : declared;
  if (declared.empty() && wanted_ == Annotated::Outlines && !names.empty() && is_background(names.front()))
    names = names.subspan(1);
  if (declared.empty() && std::ranges::all_of(names, is_whole)) return std::to_string(number);
  if (number >= std::ssize(names))
    fail("{}: has the class {}, but only {} are named, from 0", place, number, names.size());
  return names[to_size(number)];
}

std::vector<std::string> ObjectReader::name_objects(AnnotatedImages& images) const {
  std::vector<std::string> seen;
  for (auto& [image, annotation] : images.by_image) {
    for (size_t i = annotation.names.size(); i < annotation.boxes.size(); ++i)
      annotation.names.push_back(name_of_number(annotation.boxes[i].label, images.classes, annotation.place));
    seen.insert(seen.end(), annotation.names.begin(), annotation.names.end());
  }
  return seen;
}

void ObjectReader::adopt_object_classes(std::vector<std::string> seen) {
  const std::vector<std::string>& declared = found_->classes;
  const std::set<std::string> all(declared.begin(), declared.end());
  if (found_->are_positions) {
    seen = declared;
  } else if (const std::optional<UnpairedFiles>& files = test_files(); files && !declared.empty()) {
    // A declared class that has objects only in the test data is never found, which the scores must show.
    AnnotatedImages test = glance_at(*files);
    std::ranges::copy_if(name_objects(test), std::back_inserter(seen),
                         [&](const std::string& name) { return all.contains(name); });
  }
  settle_classes(options.classes, seen, all);
  std::map<std::string, size_t> positions;
  for (const std::string& name : options.classes) positions[name] = declared_position(declared, name);
  std::ranges::stable_sort(options.classes, {}, [&](const std::string& name) { return positions[name]; });
}

void ObjectReader::number_classes(bool for_training) {
  std::vector<std::string> seen = name_objects(*found_);
  if (seen.empty() && for_training)
    fail("{}: no image has a box or an outline. Tags and flags are not read.", path_text(request.targets));
  std::vector<std::string>& names = options.classes;
  if (names.empty()) adopt_object_classes(std::move(seen));
  if (wanted_ == Annotated::Outlines && for_training) {
    const auto background = std::ranges::find_if(names, is_background);
    background == names.end() ? void(names.emplace(names.begin(), "background"))
                              : void(std::rotate(names.begin(), background, background + 1));
  }
  const ClassNames classes = settle_classes(names, {});
  for (auto& [image, annotation] : found_->by_image) {
    if (options.glance != nullptr && wanted_ == Annotated::Boxes) options.glance->count(annotation.names);
    for (size_t i = 0; i < annotation.boxes.size(); ++i) {
      const bool is_hole = wanted_ == Annotated::Outlines && is_background(annotation.names[i]);
      annotation.boxes[i].label = is_hole ? 0 : classes.find(annotation.names[i], annotation.place);
    }
  }
  // Later files without names then count as these did. For masks, those numbers would be the values of pixels.
  const std::vector<int64_t>& numbers = found_->numbers;
  if (!for_training || numbers.empty() || wanted_ == Annotated::Outlines) return;
  options.label_numbers.clear();
  for (int64_t unused = std::ranges::max(numbers); const std::string& name : names) {
    const size_t known = declared_position(found_->classes, name);
    options.label_numbers.push_back(known < numbers.size() ? numbers[known] : ++unused);
  }
}

}  // namespace tarn
