// Pascal VOC: an XML file for each image, with corners in pixels.
#include "config/text.hpp"
#include "data/boxes/annotations.hpp"
#include "data/boxes/xml.hpp"
#include "data/csv/fields.hpp"
#include "data/images/boxes.hpp"
#include "tensor/fail.hpp"

namespace tarn {
namespace {

bool is_named(const pugi::xml_node& node, std::string_view name) { return is_one_of(node.name(), {name}); }

pugi::xml_node child_of(const pugi::xml_node& node, std::string_view name) {
  return node.find_child([&](const pugi::xml_node& child) { return is_named(child, name); });
}

std::string_view text_in(const pugi::xml_node& node, std::string_view name) {
  return trimmed(child_of(node, name).text().get());
}

/// In degrees. CVAT keeps a turned box upright, with this among its attributes.
double rotation_of(const pugi::xml_node& object) {
  for (const pugi::xml_node& attribute : child_of(object, "attributes").children()) {
    if (text_in(attribute, "name") == "rotation") return csv::Numbers().read(text_in(attribute, "value")).value_or(0);
  }
  return 0;
}

}  // namespace

Annotation parse_voc(std::string_view text, const std::string& source) {
  const XmlFile file(text, source);
  const pugi::xml_node root = file.root();
  if (!is_named(root, "annotation"))
    fail("{}: is no VOC file, which starts with <annotation> and not {}", source, excerpt(root.name()));
  const auto side = [&](std::string_view name) {
    return csv::Numbers().read(text_in(child_of(root, "size"), name)).value_or(0);
  };
  Annotation annotation{.place = source, .width = side("width"), .height = side("height")};
  for (const pugi::xml_node& object : root.children()) {
    if (!is_named(object, "object")) continue;
    const auto corner = [&](std::string_view name) {
      const std::string_view given = text_in(child_of(object, "bndbox"), name);
      if (const std::optional<double> number = csv::Numbers().read(given)) return *number;
      fail("{}: the object's <bndbox> needs a number as its <{}>, got {}", file.place_of(object), name, excerpt(given));
    };
    Box box = box_around_turned({corner("xmin"), corner("ymin"), corner("xmax"), corner("ymax")}, rotation_of(object));
    box.is_difficult = is_one_of(text_in(object, "difficult"), {"1", "true"});
    const std::string name(text_in(object, "name"));
    if (!is_valid_name(name)) fail("{}: the object's <name> is empty or not in UTF-8", file.place_of(object));
    annotation.add_object(name, box);
  }
  return annotation;
}

}  // namespace tarn
