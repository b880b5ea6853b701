// COCO: one JSON file with the images, the classes and the boxes, each of which has a corner and a size in pixels.
#include "data/boxes/annotations.hpp"
#include "data/boxes/json.hpp"
#include "data/images/boxes.hpp"

namespace tarn {
namespace {

using json::id_in;
using json::Json;
using json::number_in;
using json::number_or_zero;

/// Each number is five bits to a letter, the lowest first, and from the fourth on a change from that before the last.
std::vector<int64_t> unpacked_runs(std::string_view text) {
  std::vector<int64_t> lengths;
  int64_t number = 0;
  for (int shift = 0; const char letter : text) {
    const int bits = letter - '0';
    if (bits < 0 || bits > 63 || shift > 30) fail("its run lengths are damaged");
    number += int64_t{bits & 31} << shift;
    shift += 5;
    if ((bits & 32) != 0) continue;
    if ((bits & 16) != 0) number -= int64_t{1} << shift;
    lengths.push_back(std::exchange(number, 0) + (lengths.size() > 2 ? lengths[lengths.size() - 2] : 0));
    if (std::abs(lengths.back()) > Image::kMaxPixels) fail("its run lengths are damaged");
    shift = 0;
  }
  return lengths;
}

Outline outline_of_object(const Json& object) {
  const Json given = object.value("segmentation", Json());
  Outline outline;
  if (given.is_object()) {
    const Json& counts = given.at("counts");
    outline.add({counts.is_string() ? unpacked_runs(counts.get<std::string>()) : counts.get<std::vector<int64_t>>(),
                 {0, 0, number_in(given.at("size").at(1)), number_in(given.at("size").at(0))},
                 true});
    return outline;
  }
  const bool is_flat = !given.empty() && !given.front().is_array();
  for (const Json& polygon : is_flat ? Json::array({given}) : given) {
    std::vector<double> points;
    for (const Json& number : polygon) points.push_back(number_in(number));
    if (points.size() % 2 != 0) fail("a polygon needs an x and a y for each point");
    if (!points.empty()) outline.polygons.push_back(std::move(points));
  }
  return outline;
}

/// CVAT keeps a turned box upright, with its angle.
Box box_of_object(const Json& object) {
  if (const Json box = object.value("bbox", Json()); !box.empty()) {
    if (!box.is_array() || box.size() != 4) fail("bbox must be [left, top, width, height]");
    const double left = number_in(box[0]);
    const double top = number_in(box[1]);
    return box_around_turned({left, top, left + number_in(box[2]), top + number_in(box[3])},
                             object.contains("attributes") ? number_or_zero(object["attributes"], "rotation") : 0);
  }
  const Outline outline = outline_of_object(object);
  if (outline.empty()) fail("it has neither a bbox nor polygons");
  return outline.bounds();
}

/// Empty unless one of the points is labelled.
std::vector<double> pose_of_object(const Json& object) {
  std::vector<double> pose;
  for (const Json& number : object.value("keypoints", Json::array())) pose.push_back(number_in(number));
  if (pose.size() % 3 != 0) fail("keypoints must have x, y and a visibility for each point");
  return has_visible_point(pose) && number_or_zero(object, "iscrowd") == 0 ? pose : std::vector<double>();
}

}  // namespace

ListedAnnotations parse_coco(std::string_view text, const std::string& source, Annotated wanted) {
  const auto for_each = [&](const char* key, const std::function<void(const Json&)>& read) {
    json::for_each_item(text, key, source, "COCO", read);
  };
  ListedAnnotations listed;
  std::vector<Annotation>& images = listed.images;
  std::map<std::string, size_t> positions;
  for_each("images", [&](const Json& image) {
    if (!positions.try_emplace(id_in(image.at("id")), images.size()).second) fail("an earlier image has its id");
    images.push_back({.place = fmt::format("{}: images[{}]", source, images.size()),
                      .width = number_or_zero(image, "width"),
                      .height = number_or_zero(image, "height"),
                      .file = image.at("file_name").get<std::string>()});
  });
  std::map<std::string, std::string> classes;
  std::map<int64_t, std::string> numbered;
  std::map<std::string, std::shared_ptr<const std::vector<std::string>>> point_names;
  for_each("categories", [&](const Json& category) {
    const std::string name(trimmed(id_in(category.at("name"))));
    if (!is_valid_name(name)) fail("its name is empty");
    if (classes.try_emplace(id_in(category.at("id")), name).first->second != name)
      fail("an earlier category has its id");
    listed.classes.push_back(name);
    if (const auto number = whole_number(id_in(category["id"])); number && std::abs(*number) < INT32_MAX)
      numbered[*number] = name;
    if (wanted == Annotated::Keypoints && category.contains("keypoints"))
      point_names[name] =
          std::make_shared<std::vector<std::string>>(category["keypoints"].get<std::vector<std::string>>());
  });
  for_each("annotations", [&](const Json& object) {
    const auto image = positions.find(id_in(object.at("image_id")));
    const auto name = classes.find(id_in(object.at("category_id")));
    if (image == positions.end()) fail("no image has the id {}", excerpt(id_in(object["image_id"])));
    if (name == classes.end()) fail("no category has the id {}", excerpt(id_in(object["category_id"])));
    Annotation& own = images[image->second];
    if (wanted != Annotated::Keypoints) {
      own.add_object(name->second, box_of_object(object),
                     wanted == Annotated::Outlines ? outline_of_object(object) : Outline());
      own.boxes.back().is_crowd = number_or_zero(object, "iscrowd") != 0;
    } else if (std::vector<double> pose = pose_of_object(object); !pose.empty()) {
      own.poses.push_back(std::move(pose));
      own.point_names = point_names[name->second];
    }
  });
  if (numbered.size() != listed.classes.size()) return listed;
  listed.classes.clear();
  // Roboflow lists a parent class first, which may have the name of a real one.
  if (numbered.contains(0) && std::ranges::count(numbered, numbered[0], &decltype(numbered)::value_type::second) > 1)
    numbered.erase(0);
  for (const auto& [number, name] : numbered) {
    listed.classes.push_back(name);
    listed.numbers.push_back(number);
  }
  return listed;
}

}  // namespace tarn
