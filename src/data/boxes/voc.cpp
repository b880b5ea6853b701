// Pascal VOC: an XML file for each image, with corners in pixels.
#include <algorithm>
#include <pugixml.hpp>

#include "config/text.hpp"
#include "data/boxes/annotations.hpp"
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
  const auto place_at = [&](ptrdiff_t offset) {
    const std::string_view before = text.substr(0, static_cast<size_t>(std::max<ptrdiff_t>(offset, 0)));
    return fmt::format("{}:{}", source, std::ranges::count(before, '\n') + 1);
  };
  pugi::xml_document document;
  if (const pugi::xml_parse_result result = document.load_buffer(text.data(), text.size()); !result)
    fail("{}: not valid XML: {}", place_at(result.offset), result.description());
  const pugi::xml_node root = document.document_element();
  if (is_named(root, "annotations"))
    fail("{}: is CVAT's own format. Export the boxes as VOC, YOLO or COCO files.", source);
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
      fail("{}: the object's <bndbox> needs a number as its <{}>, got {}", place_at(object.offset_debug()), name,
           excerpt(given));
    };
    annotation.boxes.push_back(
        box_around_turned({corner("xmin"), corner("ymin"), corner("xmax"), corner("ymax")}, rotation_of(object)));
    annotation.boxes.back().is_difficult = is_one_of(text_in(object, "difficult"), {"1", "true"});
    if (!is_valid_name(annotation.names.emplace_back(text_in(object, "name"))))
      fail("{}: the object's <name> is empty or not in UTF-8", place_at(object.offset_debug()));
  }
  return annotation;
}

}  // namespace tarn
