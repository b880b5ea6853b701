#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "tarn/image.hpp"

/// The three formats of boxes. Errors name `source`.
namespace tarn {

/// What a file says about one image.
struct Annotation {
  /// Where, for errors.
  std::string place{};
  std::vector<Box> boxes{};
  /// Of each box's class. Empty if the labels are numbers.
  std::vector<std::string> names{};
  /// The size that the image is said to have, or 0.
  double width = 0;
  double height = 0;
  /// Whether the boxes are in shares of the image's size, and not in pixels.
  bool is_relative = false;
  /// COCO's name for the image.
  std::string file{};
};

Annotation parse_voc(std::string_view text, const std::string& source);
Annotation parse_yolo(std::string_view text, const std::string& source);
std::vector<Annotation> parse_coco(std::string_view text, const std::string& source);

/// The names that YOLO's numbers stand for, from a file with a line for each, or from Ultralytics' data.yaml.
std::vector<std::string> parse_name_lines(std::string_view text, const std::string& source);
std::vector<std::string> parse_name_yaml(std::string_view text, const std::string& source);

}  // namespace tarn
