// LabelMe: a JSON file for each image, with a list of shapes whose points are in pixels.
#include "data/bad_items.hpp"
#include "data/boxes/annotations.hpp"
#include "data/boxes/json.hpp"
#include "data/images/boxes.hpp"

namespace tarn {
namespace {

void add_labelme_shape(const json::Json& shape, Annotated wanted, Annotation& annotation) {
  const std::string name(trimmed(json::id_in(shape.at("label"))));
  const json::Json& given = shape.value("shape_type", json::Json());
  const std::string type = given.is_null() ? "polygon" : given.get<std::string>();
  std::vector<double> points;
  for (const json::Json& point : shape.at("points"))
    points.insert(points.end(), {json::number_in(point.at(0)), json::number_in(point.at(1))});
  if (!is_valid_name(name) || points.empty()) fail("it needs a label and points");
  if (name == "__ignore__") return;
  if (type == "point") return annotation.add_point(name, points[0], points[1]);
  const json::Json& id = shape.value("group_id", json::Json());
  const std::string group = id.is_null() ? "" : json::id_in(id);
  if (type == "mask" && wanted == Annotated::Outlines)
    fail("masks within LabelMe's files are not read. Export them as images");
  if (type == "rectangle" || type == "mask") return annotation.add_object(name, box_around(points), {}, group);
  if (type == "circle" && points.size() == 4) {
    const double radius = std::hypot(points[2] - points[0], points[3] - points[1]);
    points = ellipse_polygon({points[0] - radius, points[1] - radius, points[0] + radius, points[1] + radius});
  } else if (!is_one_of(type, {"polygon", "rotation", "oriented_rectangle"})) {
    return void(++annotation.passed_over);
  }
  annotation.add_object(name, box_around(points), {{points}}, group);
}

}  // namespace

Annotation parse_labelme(std::string_view text, const std::string& source, Annotated wanted) {
  Annotation annotation{.place = source};
  const json::Json rest = json::for_each_item(text, "shapes", source, "LabelMe", [&](const json::Json& shape) {
    add_labelme_shape(shape, wanted, annotation);
  });
  for (const auto& [key, side] : {std::pair("imageWidth", &annotation.width), {"imageHeight", &annotation.height}}) {
    if (rest.contains(key) && rest[key].is_number()) *side = rest[key].get<double>();
  }
  return annotation;
}

}  // namespace tarn
