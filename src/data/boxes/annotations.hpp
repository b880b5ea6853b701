#pragma once

#include <filesystem>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "data/boxes/outlines.hpp"
#include "data/pairs/pair_reader.hpp"

/// The formats of boxes, outlines and keypoints. Errors name `source`.
namespace tarn {

constexpr size_t kMaxPoints = 1024;

/// What a file says about one image.
struct Annotation {
  bool is_empty() const { return boxes.empty() && poses.empty(); }
  /// The parts of one class that share a `group` are one object. A name may be empty if the box has a label.
  void add_object(const std::string& name, const Box& box, Outline outline = {}, const std::string& group = {});
  /// For tools in which each point is a shape of its own. A name that is taken starts another pose.
  void add_point(const std::string& name, double x, double y);

  /// Where, for errors.
  std::string place{};
  std::vector<Box> boxes{};
  /// One for each box.
  std::vector<Outline> outlines{};
  /// Of each box's class. Empty if the labels are numbers.
  std::vector<std::string> names{};
  /// The size that the image is said to have, or 0.
  double width = 0;
  double height = 0;
  /// Whether the boxes are in shares of the image's size, and not in pixels.
  bool is_relative = false;
  /// The image's name, in a file that lists many.
  std::string file{};
  /// Whether nothing shows that someone has looked at the image, as an empty file would.
  bool is_unlabelled = false;
  /// How many of the outlines in YOLO's rows look like a box with keypoints.
  size_t like_poses = 0;
  /// The shapes that are neither objects nor points, such as lines and tags.
  size_t passed_over = 0;
  /// For each object that has keypoints: x, y and a visibility for each.
  std::vector<std::vector<double>> poses{};
  /// Null or empty if the points are known only by number.
  std::shared_ptr<const std::vector<std::string>> point_names{};
  /// Whether only the points that are visible are named.
  bool omits_hidden_points = false;
  /// The position of each group's object.
  std::map<std::pair<std::string, std::string>, size_t> groups{};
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

/// The classes that files list, in their order, whether or not they have objects.
struct DeclaredClasses {
  std::vector<std::string> classes{};
  /// What the files call each, if that is a number.
  std::vector<int64_t> numbers{};
  /// Whether the objects have those numbers in place of names, as YOLO's do.
  bool are_positions = false;
};

/// One file for many images.
struct ListedAnnotations : DeclaredClasses {
  std::vector<Annotation> images{};
};

/// What is needed of annotations that may have all three.
enum class Annotated : uint8_t { Boxes, Outlines, Keypoints };

ListedAnnotations parse_coco(std::string_view text, const std::string& source, Annotated wanted = Annotated::Boxes);
ListedAnnotations parse_cvat(std::string_view text, const std::string& source);
Annotation parse_labelme(std::string_view text, const std::string& source, Annotated wanted);
/// A row for each image. A point whose fields are empty is not visible.
std::vector<Annotation> parse_deeplabcut(std::string_view text, const std::string& source);

/// What a file with a line for each class, or Ultralytics' data.yaml, says about YOLO's rows.
struct YoloDescription {
  std::vector<std::string> names{};
  /// The numbers of each point, and the names of the points, if they are given.
  size_t point_size = 0;
  std::vector<std::string> point_names{};
  /// Its path, and below that the images for training, validation and testing.
  std::string root{};
  std::array<std::string, 3> splits{};
};

YoloDescription parse_name_lines(std::string_view text, const std::string& source);
YoloDescription parse_name_yaml(std::string_view text, const std::string& source);

YoloDescription read_yolo_description(const std::filesystem::path& file);
/// Looks in the folder and the two above it, as Ultralytics has data.yaml beside labels/train.
YoloDescription describe_yolo(const std::filesystem::path& targets, std::vector<std::string>& notes);

struct ShapeCounts {
  /// Such as "COCO's". Empty if the files are plainly no annotations.
  std::string format{};
  size_t images = 0;
  size_t objects = 0;
  /// The objects that are more than a box.
  size_t outlines = 0;
  size_t poses = 0;
  /// The images with several poses.
  size_t crowded = 0;
};

/// For files of one format. Those that cannot be parsed count as empty.
ShapeCounts count_shapes(const std::vector<std::filesystem::path>& files);

struct AnnotatedImages : DeclaredClasses {
  std::map<std::filesystem::path, Annotation> by_image{};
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
  const Annotated wanted_;

 private:
  UnpairedFiles list_files(const std::filesystem::path& inputs, const std::filesystem::path& targets) const override {
    return list_annotated_files(inputs, targets, wanted_);
  }
  bool has_targets(const UnpairedFiles& files) const override;
  std::vector<PairedFiles> pair_files(const UnpairedFiles& files, BadItems& bad) override;
  void settle_unlabelled(const std::filesystem::path& targets);
};

/// Whether a class stands for what is no object.
bool is_background(std::string_view name);

/// For objects that each have a class.
class ObjectReader : public AnnotationReader {
 public:
  using AnnotationReader::AnnotationReader;

 protected:
  /// Gives each box its label. For outlines, class 0 is the background.
  void number_classes(bool for_training);

 private:
  std::string name_of_number(int64_t number, const std::vector<std::string>& declared, const std::string& place) const;
  /// Gives each box its class's name, and returns those.
  std::vector<std::string> name_objects(AnnotatedImages& images) const;
  void adopt_object_classes(std::vector<std::string> seen);
};

}  // namespace tarn
