// From a folder of images and their poses to pairs. The names of the points are the classes.
#include "config/text.hpp"
#include "data/boxes/annotations.hpp"
#include "system/paths.hpp"

namespace tarn {
namespace {

/// For an annotation that has a pose. Empty if its file names no points.
std::vector<std::string> names_of_points(const Annotation& annotation) {
  const size_t count = annotation.poses.front().size() / 3;
  if (annotation.poses.size() > 1)
    fail("{}: has {} animals or parts, but the points must be those of one", annotation.place, annotation.poses.size());
  if (count > kMaxPoints) fail("{}: is past the limit of {} points", annotation.place, kMaxPoints);
  std::vector<std::string> names =
      annotation.point_names != nullptr ? *annotation.point_names : std::vector<std::string>();
  if (!names.empty() && names.size() != count)
    fail("{}: has {} points, but {} are named", annotation.place, count, names.size());
  for (const std::string& name : names) {
    if (!is_valid_name(name) || std::ranges::count(names, name) > 1)
      fail("{}: each point needs a name of its own, and {} is none", annotation.place, excerpt(name));
  }
  return names;
}

/// In the order of the classes, and in the annotation's units.
Keypoints points_in(const Annotation& annotation, const std::vector<std::string>& classes) {
  Keypoints all{std::vector(classes.size(), Keypoint{.score = 0})};
  if (annotation.poses.empty()) return all;
  const std::vector<double>& pose = annotation.poses.front();
  const std::vector<std::string> names = names_of_points(annotation);
  if (names.empty() && pose.size() != 3 * classes.size())
    fail("{}: has {} points, but the model has {}", annotation.place, pose.size() / 3, classes.size());
  for (size_t label = 0; label < classes.size(); ++label) {
    auto own = std::ranges::find(names, classes[label]);
    if (own == names.end()) own = std::ranges::find(names, folded(classes[label]), folded);
    if (own == names.end() && annotation.omits_hidden_points) continue;
    if (own == names.end() && !names.empty())
      fail("{}: has no point {}. {}", annotation.place, excerpt(classes[label]), suggest(classes[label], names));
    const size_t at = 3 * (names.empty() ? label : to_size(own - names.begin()));
    if (pose[at + 2] > 0) all.points[label] = {pose[at], pose[at + 1]};
  }
  return all;
}

/// To a 64th of a pixel, so that the format and its digits do not matter. A point just outside lands on the border.
void place_in_image(Keypoints& all, const Annotation& annotation, const Image& image, const std::string& file) {
  constexpr double kMostOutside = 0.05;
  for (Keypoint& point : all.points) {
    for (const auto& [place, pixels] : {std::pair(&point.x, image.width), {&point.y, image.height}}) {
      const auto side = static_cast<double>(pixels);
      if (annotation.is_relative) *place *= side;
      if (std::abs(*place / side - 0.5) > 0.5 + kMostOutside) {
        fail("{}: has a point far outside {}, which is {}. {}", annotation.place, file, size_text(image.size()),
             annotation.is_relative ? "YOLO's numbers are shares of the image, from 0 to 1"
                                    : "Was it resized after it was labelled?");
      }
      *place = std::clamp(std::round(*place * 64) / 64, -0.25, side - 0.75);
    }
  }
}

class KeypointReader : public AnnotationReader {
 public:
  KeypointReader(const DataOptions& given, const TargetHints& hints)
      : AnnotationReader(given, hints, Annotated::Keypoints) {}

 private:
  /// Takes the first pose's names unless the classes are given. Then no other pose may have more.
  void adopt_names(const std::string& targets) {
    const bool are_given = !options.classes.empty();
    double largest = 0;
    for (const auto& [image, annotation] : found_->by_image) {
      if (annotation.poses.empty()) continue;
      const std::vector<double>& pose = annotation.poses.front();
      if (!are_given && annotation.omits_hidden_points) {
        for (const std::string& name : names_of_points(annotation)) {
          if (std::ranges::count(options.classes, folded(name), folded) == 0) options.classes.push_back(name);
        }
      } else if (options.classes.empty()) {
        options.classes = names_of_points(annotation);
        while (options.classes.size() < pose.size() / 3)
          options.classes.push_back(std::to_string(options.classes.size()));
      }
      if (!are_given && pose.size() > 3 * options.classes.size())
        fail("{}: has {} points, but others have {}. List those to find in data.classes.", annotation.place,
             pose.size() / 3, options.classes.size());
      for (size_t at = 0; at < pose.size(); at += 3)
        largest = std::max({largest, pose[at], pose[at + 1], annotation.is_relative ? HUGE_VAL : 0});
    }
    if (largest == 0) fail("{}: no image has a point", targets);
    if (largest <= 1)
      fail("{}: all points lie in the first pixel. Give them in pixels, and not in shares of the image.", targets);
  }

  ReadPair prepare(std::vector<PairedFiles>& /*files*/, bool for_training, BadItems& /*bad*/) override {
    adopt_names(path_text(for_training || request.test_targets.empty() ? request.targets : request.test_targets));
    return [found = found_, given = options](const PairedFiles& own, UnitSurvey& units) {
      const Annotation& annotation = found->by_image.at(own.input);
      Keypoints points = points_in(annotation, given.classes);
      Image image = read_annotated(own.input, annotation, given, units);
      place_in_image(points, annotation, image, path_text(own.input));
      return Example{{{"input", std::move(image)}, {"target", std::move(points)}}};
    };
  }
};

}  // namespace

std::unique_ptr<SplitReader> keypoint_reader(const DataOptions& request, const TargetHints& hints) {
  return std::make_unique<KeypointReader>(request, hints);
}

}  // namespace tarn
