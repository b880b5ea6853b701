// COCO: one JSON file with the images, the classes and the boxes, each of which has a corner and a size in pixels.
#include <map>
#include <nlohmann/json.hpp>

#include "config/text.hpp"
#include "data/boxes/annotations.hpp"
#include "data/csv/fields.hpp"
#include "data/images/boxes.hpp"
#include "tensor/fail.hpp"

namespace tarn {
namespace {

using Json = nlohmann::json;

/// Some tools write numbers as strings.
double number_in(const Json& value) {
  if (value.is_boolean()) return value.get<bool>() ? 1 : 0;
  if (!value.is_string()) return value.get<double>();
  const std::optional<double> number = csv::Numbers().read(value.get<std::string>());
  if (!number) fail("{} is no number", excerpt(value.get<std::string>()));
  return *number;
}

std::string id_in(const Json& value) {
  if (value.is_string()) return value.get<std::string>();
  return value.is_number_integer() ? value.dump() : fmt::format("{}", value.get<double>());
}

std::string_view cause_of(const Json::exception& error) {
  const std::string_view text = error.what();
  return text.substr(text.find(' ') + 1, 200);
}

/// Calls `read` for each item of a list, and gives its errors the item's place.
void for_each_item(const Json& document, const char* key, const std::string& source,
                   const std::function<void(const Json&)>& read) {
  if (!document.is_object() || !document.contains(key) || !document[key].is_array())
    fail(R"({}: is no COCO file, since it has no list "{}")", source, key);
  for (size_t position = 0; const Json& item : document[key]) {
    try {
      read(item);
    } catch (const Json::exception& error) {
      fail("{}: {}[{}]: {}", source, key, position, cause_of(error));
    } catch (const Error& error) {
      fail("{}: {}[{}]: {}", source, key, position, error.what());
    }
    ++position;
  }
}

Json parse_json(std::string_view text, const std::string& source) try {
  return Json::parse(utf8_text(text, source));
} catch (const Json::exception& error) {
  fail("{}: not valid JSON: {}", source, cause_of(error));
}

double number_or_zero(const Json& object, const char* key) {
  return object.contains(key) && !object[key].is_null() ? number_in(object[key]) : 0;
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
  std::vector<double> points;
  for (const Json& outline : object.value("segmentation", Json::array())) {
    if (!object["segmentation"].is_array() || outline.size() % 2 != 0) break;
    for (const Json& number : outline) points.push_back(number_in(number));
  }
  if (points.empty()) fail("it has neither a bbox nor polygons");
  return box_around(points);
}

/// Empty unless one of the points is labelled.
std::vector<double> pose_of_object(const Json& object) {
  std::vector<double> pose;
  for (const Json& number : object.value("keypoints", Json::array())) pose.push_back(number_in(number));
  if (pose.size() % 3 != 0) fail("keypoints must have x, y and a visibility for each point");
  return has_visible_point(pose) && number_or_zero(object, "iscrowd") == 0 ? pose : std::vector<double>();
}

}  // namespace

CocoFile parse_coco(std::string_view text, const std::string& source, Annotated wanted) {
  const Json document = parse_json(text, source);
  if (document.contains("shapes"))
    fail("{}: is LabelMe's format. Export the boxes as VOC, YOLO or COCO files.", source);
  std::vector<Annotation> images;
  std::vector<std::string> categories;
  std::map<std::string, size_t> positions;
  for_each_item(document, "images", source, [&](const Json& image) {
    if (!positions.try_emplace(id_in(image.at("id")), images.size()).second) fail("an earlier image has its id");
    images.push_back({.place = fmt::format("{}: images[{}]", source, images.size()),
                      .width = number_or_zero(image, "width"),
                      .height = number_or_zero(image, "height"),
                      .file = image.at("file_name").get<std::string>()});
  });
  std::map<std::string, std::string> classes;
  std::map<std::string, std::shared_ptr<const std::vector<std::string>>> point_names;
  for_each_item(document, "categories", source, [&](const Json& category) {
    const std::string name(trimmed(id_in(category.at("name"))));
    if (!is_valid_name(name)) fail("its name is empty");
    if (classes.try_emplace(id_in(category.at("id")), name).first->second != name)
      fail("an earlier category has its id");
    categories.push_back(name);
    if (wanted == Annotated::Keypoints && category.contains("keypoints"))
      point_names[name] =
          std::make_shared<std::vector<std::string>>(category["keypoints"].get<std::vector<std::string>>());
  });
  for_each_item(document, "annotations", source, [&](const Json& object) {
    const auto image = positions.find(id_in(object.at("image_id")));
    const auto name = classes.find(id_in(object.at("category_id")));
    if (image == positions.end()) fail("no image has the id {}", excerpt(id_in(object["image_id"])));
    if (name == classes.end()) fail("no category has the id {}", excerpt(id_in(object["category_id"])));
    Annotation& own = images[image->second];
    if (wanted == Annotated::Boxes) {
      own.names.push_back(name->second);
      own.boxes.emplace_back(box_of_object(object)).is_crowd = number_or_zero(object, "iscrowd") != 0;
    } else if (std::vector<double> pose = pose_of_object(object); !pose.empty()) {
      own.poses.push_back(std::move(pose));
      own.point_names = point_names[name->second];
    }
  });
  return {std::move(images), std::move(categories)};
}

}  // namespace tarn
