// CVAT: one XML file with the shapes of each image, or for a video with tracks that have a shape in each frame.
#include "config/text.hpp"
#include "data/boxes/annotations.hpp"
#include "data/boxes/xml.hpp"
#include "data/csv/fields.hpp"
#include "data/images/boxes.hpp"

namespace tarn {
namespace {

std::vector<double> numbers_of_attribute(const pugi::xml_node& node, const char* name) {
  std::vector<double> numbers;
  for (std::string_view rest = node.attribute(name).value(); !rest.empty();) {
    const std::string_view field = rest.substr(0, rest.find_first_of(",;"));
    const std::optional<double> number = csv::Numbers('.').read(trimmed(field));
    if (!number) fail("its {} has {}, which is no number", name, excerpt(field));
    numbers.push_back(*number);
    rest.remove_prefix(std::min(field.size() + 1, rest.size()));
  }
  if (numbers.empty()) fail("it lacks {}", name);
  return numbers;
}

void add_cvat_shape(const pugi::xml_node& shape, const pugi::xml_node& owner, Annotation& annotation) {
  const std::string_view type = shape.name();
  const std::string name(trimmed(owner.attribute("label").value()));
  if (shape.type() != pugi::node_element || type == "attribute" || shape.attribute("outside").as_bool()) return;
  if (!is_valid_name(name)) fail("its label is empty or not in UTF-8");
  const auto number = [&](const char* key) { return numbers_of_attribute(shape, key).front(); };
  const double rotation = shape.attribute("rotation") ? number("rotation") : 0;
  const std::string group = owner.attribute("group_id").as_llong() != 0 ? owner.attribute("group_id").value() : "";
  const auto add_polygon = [&](const std::vector<double>& points) {
    annotation.add_object(name, box_around(points), {{points}}, group);
  };
  if (type == "box") {
    const Box box{number("xtl"), number("ytl"), number("xbr"), number("ybr")};
    rotation == 0 ? annotation.add_object(name, box, {}, group) : add_polygon(box_polygon(box, rotation));
  } else if (type == "ellipse") {
    const auto [x, y, across, down] = std::array{number("cx"), number("cy"), number("rx"), number("ry")};
    add_polygon(ellipse_polygon({x - across, y - down, x + across, y + down}, rotation));
  } else if (type == "polygon" || type == "points") {
    const std::vector<double> points = numbers_of_attribute(shape, "points");
    if (points.size() % 2 != 0) fail("its points need an x and a y each");
    if (type == "polygon") return add_polygon(points);
    for (size_t at = 0; at < points.size(); at += 2)
      annotation.add_point(points.size() > 2 ? fmt::format("{} {}", name, at / 2) : name, points[at], points[at + 1]);
  } else if (type == "mask") {
    const auto [left, top] = std::pair(number("left"), number("top"));
    Outline::Runs runs{.frame = {left, top, left + number("width"), top + number("height")}};
    for (const double length : numbers_of_attribute(shape, "rle"))
      runs.lengths.push_back(std::llround(std::clamp(length, -1.0, 1e15)));
    Outline outline;
    outline.add(std::move(runs));
    annotation.add_object(name, outline.bounds(), outline, group);
  } else if (type == "skeleton") {
    for (const pugi::xml_node& point : shape.children("points")) add_cvat_shape(point, point, annotation);
  } else {
    ++annotation.passed_over;
  }
}

}  // namespace

ListedAnnotations parse_cvat(std::string_view text, const std::string& source) {
  const XmlFile file(text, source);
  if (std::string_view(file.root().name()) != "annotations")
    fail("{}: is no CVAT file, which starts with <annotations> and not {}", source, excerpt(file.root().name()));
  const auto add = [&](const pugi::xml_node& shape, const pugi::xml_node& owner, Annotation& annotation) {
    try {
      add_cvat_shape(shape, owner, annotation);
    } catch (const Error& error) {
      fail("{}: <{}>: {}", file.place_of(shape), shape.name(), error.what());
    }
  };
  ListedAnnotations listed;
  const auto add_image = [&](const std::string& name) -> Annotation& {
    return listed.images.emplace_back(Annotation{.place = fmt::format("{}: {}", source, excerpt(name)), .file = name});
  };
  for (const pugi::xml_node& image : file.root().children("image")) {
    // A project's export has a folder for each subset.
    const std::string subset = image.attribute("subset").value();
    Annotation& own = add_image((subset.empty() ? "" : subset + '/') + image.attribute("name").value());
    own.width = image.attribute("width").as_double();
    own.height = image.attribute("height").as_double();
    for (const pugi::xml_node& shape : image.children()) add(shape, shape, own);
  }
  std::map<int64_t, size_t> frames;
  for (const pugi::xml_node& track : file.root().children("track")) {
    for (const pugi::xml_node& shape : track.children()) {
      if (!shape.attribute("frame") || shape.attribute("outside").as_bool()) continue;
      const auto [frame, is_new] = frames.try_emplace(shape.attribute("frame").as_llong(), listed.images.size());
      if (is_new) add_image(fmt::format("frame_{:06}", frame->first));
      add(shape, track, listed.images[frame->second]);
    }
  }
  for (const pugi::xml_node& label : file.root().child("meta").first_element_by_path("task/labels").children("label"))
    listed.classes.emplace_back(trimmed(label.child_value("name")));
  return listed;
}

}  // namespace tarn
