#pragma once

#include "support/shapes.hpp"

/// The shapes of shapes.hpp as outlines, in the formats that have those. The bar lacks its lower right half.
namespace tarn::test {

inline std::vector<double> corners_of(const Box& box) {
  if (box.label == 0) return {box.left, box.top, box.right, box.top, box.left, box.bottom};
  return {box.left, box.top, box.right, box.top, box.right, box.bottom, box.left, box.bottom};
}

inline const char* name_of(const Box& box) { return box.label == 0 ? "bar" : "dot"; }

/// Each corner by `form`, with `between` them.
inline std::string corner_text(const Box& box, fmt::format_string<double, double> form, const char* between,
                               double across = 1, double down = 1) {
  const std::vector<double> corners = corners_of(box);
  std::string text;
  for (size_t at = 0; at < corners.size(); at += 2)
    text += (at > 0 ? between : "") + fmt::format(form, corners[at] / across, corners[at + 1] / down);
  return text;
}

inline std::string labelme_file(int64_t picture) {
  std::vector<std::string> shapes;
  for (const Box& box : shapes_in(picture)) {
    shapes.push_back(fmt::format(R"({{"label": "{}", "points": [{}], "group_id": null, "shape_type": "polygon"}})",
                                 name_of(box), corner_text(box, "[{}, {}]", ", ")));
  }
  return fmt::format(R"({{"flags": {{}}, "shapes": [{}], "imageData": null, "imageHeight": 32, "imageWidth": 48}})",
                     fmt::join(shapes, ", "));
}

inline std::string cvat_file(int64_t pictures) {
  std::string text =
      "<annotations><meta><task><labels><label><name>dot</name></label><label><name>bar</name></label></labels></"
      "task></meta>\n";
  for (int64_t i = 0; i < pictures; ++i) {
    text += fmt::format(R"(<image id="{0}" name="p{0}.png" width="48" height="32">)", i);
    for (const Box& box : shapes_in(i))
      text += fmt::format("\n<polygon label='{}' points='{}'/>", name_of(box), corner_text(box, "{},{}", ";"));
    text += "</image>\n";
  }
  return text + "</annotations>\n";
}

inline std::string coco_outlines(int64_t pictures) {
  std::vector<std::string> objects;
  for (int64_t i = 0; i < pictures; ++i) {
    for (const Box& box : shapes_in(i)) {
      objects.push_back(fmt::format(R"({{"image_id": {}, "category_id": {}, "segmentation": [[{}]]}})", 100 - i,
                                    7 - box.label, corner_text(box, "{}, {}", ", ")));
    }
  }
  std::string text = coco_file(pictures);
  const size_t first = text.find(R"("annotations")");
  return text.replace(first, text.find(R"("categories")") - first,
                      fmt::format(R"("annotations": [{}], )", fmt::join(objects, ", ")));
}

inline std::string yolo_outlines(int64_t picture) {
  std::string text;
  for (const Box& box : shapes_in(picture))
    text += fmt::format("{} {}\n", 1 - box.label, corner_text(box, "{} {}", " ", 48, 32));
  return text;
}

}  // namespace tarn::test
