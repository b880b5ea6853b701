#pragma once

#include <filesystem>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "data/pairs/pair_reader.hpp"

/// The formats of boxes and of keypoints. Errors name `source`.
namespace tarn {

/// What a file says about one image.
struct Annotation {
  bool is_empty() const { return boxes.empty() && poses.empty(); }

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
  /// For each object that has keypoints: x, y and a visibility for each.
  std::vector<std::vector<double>> poses{};
  /// Null or empty if the points are known only by number.
  std::shared_ptr<const std::vector<std::string>> point_names{};
};

inline bool has_visible_point(std::span<const double> pose) {
  for (size_t at = 2; at < pose.size(); at += 3) {
    if (pose[at] > 0) return true;
  }
  return false;
}

Annotation parse_voc(std::string_view text, const std::string& source);
/// With `has_keypoints`, what follows a row's box is passed over.
Annotation parse_yolo(std::string_view text, const std::string& source, bool has_keypoints);
/// Reads just that. `point_size` is 2 or 3, or 0 if only the rows can show that points have visibilities.
Annotation parse_yolo_poses(std::string_view text, const std::string& source, size_t point_size);

struct CocoFile {
  std::vector<Annotation> images;
  std::vector<std::string> categories;
};

/// What is read of annotations that may have both.
enum class Annotated : uint8_t { Boxes, Keypoints };

CocoFile parse_coco(std::string_view text, const std::string& source, Annotated wanted = Annotated::Boxes);
/// A row for each image. A point whose fields are empty is not visible.
std::vector<Annotation> parse_deeplabcut(std::string_view text, const std::string& source);

/// What a file with a line for each class, or Ultralytics' data.yaml, says about YOLO's rows.
struct YoloDescription {
  std::vector<std::string> names{};
  /// The numbers of each point, and the names of the points, if they are given.
  size_t point_size = 0;
  std::vector<std::string> point_names{};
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

UnpairedFiles list_annotated_files(const std::filesystem::path& inputs, const std::filesystem::path& targets,
                                   Annotated wanted);
/// Parses the annotations of a folder of images, in whichever format they are.
AnnotatedImages read_annotations(const UnpairedFiles& files, Annotated wanted, BadItems& bad,
                                 std::vector<std::string>& notes);

/// Reads images of any sizes with their annotations.
class AnnotationReader : public PairReader {
 public:
  AnnotationReader(const DataOptions& given, const TargetHints& hints, Annotated wanted);

 protected:
  /// Faults and notes are left for when the files are read in earnest.
  AnnotatedImages glance_at(const UnpairedFiles& files) const;
  /// Reads an image, and throws if its annotation is for another size.
  static Image read_annotated(const std::filesystem::path& file, const Annotation& annotation,
                              const Preprocessing& options, UnitSurvey& units);

  /// Those of the split that is being read. Its pairs keep them alive.
  std::shared_ptr<AnnotatedImages> found_;

 private:
  UnpairedFiles list_files(const std::filesystem::path& inputs, const std::filesystem::path& targets) const override {
    return list_annotated_files(inputs, targets, wanted_);
  }
  bool has_targets(const UnpairedFiles& files) const override;
  std::vector<PairedFiles> pair_files(const UnpairedFiles& files, BadItems& bad) override;
  void settle_unlabelled(const std::filesystem::path& targets);

  Annotated wanted_;
};

}  // namespace tarn
