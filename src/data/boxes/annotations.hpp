#pragma once

#include <filesystem>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "data/layout/layout.hpp"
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
  /// Whether nothing shows that someone has looked at the image, as an empty file would.
  bool is_unlabelled = false;
  /// How many of YOLO's rows were read as outlines, and how many of those look like a box with keypoints.
  size_t outlines = 0;
  size_t like_poses = 0;
};

Annotation parse_voc(std::string_view text, const std::string& source);
/// With `has_keypoints`, what follows a row's box is passed over.
Annotation parse_yolo(std::string_view text, const std::string& source, bool has_keypoints);

struct CocoFile {
  std::vector<Annotation> images;
  std::vector<std::string> categories;
};

CocoFile parse_coco(std::string_view text, const std::string& source);

/// What a file with a line for each class, or Ultralytics' data.yaml, says about YOLO's rows.
struct YoloDescription {
  std::vector<std::string> names{};
  bool has_keypoints = false;
};

YoloDescription parse_name_lines(std::string_view text, const std::string& source);
YoloDescription parse_name_yaml(std::string_view text, const std::string& source);

struct AnnotatedImages {
  std::map<std::filesystem::path, Annotation> by_image;
  /// The names that YOLO's numbers stand for, if a file lists them.
  std::vector<std::string> yolo_names;
  /// The classes that the files list, whether or not they have boxes.
  std::set<std::string> declared;
};

UnpairedFiles list_box_files(const std::filesystem::path& inputs, const std::filesystem::path& targets);
/// Parses the annotations of a folder of images, in whichever format they are.
AnnotatedImages read_annotations(const UnpairedFiles& files, BadItems& bad, std::vector<std::string>& notes);

}  // namespace tarn
