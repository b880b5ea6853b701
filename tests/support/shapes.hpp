#pragma once

#include <fmt/format.h>

#include "support/blobs.hpp"

/// Pictures for detection, with their boxes in all three formats.
namespace tarn::test {

/// A bright "bar" and a grey "dot", in a picture of 48x32.
inline std::vector<Box> shapes_in(int64_t picture) {
  const auto left = static_cast<double>(2 + picture * 5 % 11);
  const auto top = static_cast<double>(2 + picture * 7 % 13);
  return {{left, top, left + 8, top + 14, 0}, {46 - left - 10, 30 - top - 10, 46 - left, 30 - top, 1}};
}

inline Image picture_of(std::span<const Box> boxes, const SpatialSize& sides = {1, 32, 48}) {
  Image image = Image::blank(sides, 1);
  for (const Box& box : boxes) {
    for (int64_t y = std::llround(box.top); y < std::llround(box.bottom); ++y) {
      for (int64_t x = std::llround(box.left); x < std::llround(box.right); ++x)
        image.set(y * image.width + x, box.label == 0 ? 255 : 110);
    }
  }
  return image;
}

inline std::string voc_file(std::span<const Box> boxes) {
  std::string text = "<annotation>\n<size><width>48</width><height>32</height></size>\n";
  for (const Box& box : boxes) {
    text += fmt::format(
        "<object><name>{}</name>\n<bndbox><xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax></bndbox></"
        "object>\n",
        box.label == 0 ? "bar" : "dot", box.left, box.top, box.right, box.bottom);
  }
  return text + "</annotation>\n";
}

/// The dot is class 0 here.
inline std::string yolo_file(std::span<const Box> boxes) {
  std::string text;
  for (const Box& box : boxes) {
    text += fmt::format("{} {:.6f} {:.6f} {:.6f} {:.6f}\n", 1 - box.label, (box.left + box.right) / 96,
                        (box.top + box.bottom) / 64, (box.right - box.left) / 48, (box.bottom - box.top) / 32);
  }
  return text;
}

inline std::string coco_file(int64_t pictures) {
  std::vector<std::string> images;
  std::vector<std::string> objects;
  for (int64_t i = 0; i < pictures; ++i) {
    images.push_back(fmt::format(R"({{"id": {}, "file_name": "p{}.png", "width": 48, "height": 32}})", 100 - i, i));
    for (const Box& box : shapes_in(i)) {
      objects.push_back(fmt::format(R"({{"image_id": {}, "category_id": {}, "bbox": [{}, {}, {}, {}]}})", 100 - i,
                                    7 - box.label, box.left, box.top, box.right - box.left, box.bottom - box.top));
    }
  }
  return fmt::format(
      R"({{"images": [{}], "annotations": [{}], "categories": [{{"id": 6, "name": "dot"}}, {{"id": 7, "name": "bar"}}]}})",
      fmt::join(images, ", "), fmt::join(objects, ", "));
}

/// Writes "pictures", and "voc", "yolo" and "coco.json".
inline void write_shapes(const TemporaryFolder& folder, int64_t pictures) {
  for (int64_t i = 0; i < pictures; ++i) {
    write_below(folder / fmt::format("pictures/p{}.png", i), picture_of(shapes_in(i)));
    folder.write(fmt::format("voc/p{}.xml", i), voc_file(shapes_in(i)));
    folder.write(fmt::format("yolo/p{}.txt", i), yolo_file(shapes_in(i)));
  }
  folder.write("yolo/classes.txt", "dot\nbar\n");
  folder.write("coco.json", coco_file(pictures));
}

}  // namespace tarn::test
