#include "config/text.hpp"
#include "data/boxes/annotations.hpp"
#include "system/paths.hpp"

namespace tarn {

AnnotationReader::AnnotationReader(const DataOptions& given, const TargetHints& hints, Annotated wanted)
    : PairReader(given, hints), wanted_(wanted) {
  refuse_made_inputs();
}

AnnotatedImages AnnotationReader::glance_at(const UnpairedFiles& files) const {
  BadItems later(true);
  std::vector<std::string> notes;
  return read_annotations(files, wanted_, later, notes);
}

Image AnnotationReader::read_annotated(const std::filesystem::path& file, const Annotation& annotation,
                                       const Preprocessing& options, UnitSurvey& units) {
  Image image = read_scaled(file, options, options.shape[0], units);
  const auto width = static_cast<double>(image.width);
  const auto height = static_cast<double>(image.height);
  if (annotation.width <= 0 || annotation.height <= 0 || (annotation.width == width && annotation.height == height))
    return image;
  fail("{}: is for an image of {}x{}, but {} is {} as it is displayed. {}", annotation.place, annotation.width,
       annotation.height, path_text(file), size_text(image.size()),
       annotation.width == height && annotation.height == width
           ? "Was it labelled without regard to its EXIF orientation?"
           : "Was it resized after it was labelled?");
}

bool AnnotationReader::has_targets(const UnpairedFiles& files) const {
  return std::ranges::any_of(glance_at(files).by_image, [](const auto& entry) { return !entry.second.is_empty(); });
}

std::vector<PairedFiles> AnnotationReader::pair_files(const UnpairedFiles& files, BadItems& bad) {
  found_ = std::make_shared<AnnotatedImages>(read_annotations(files, wanted_, bad, data.notes));
  settle_unlabelled(files.targets);
  std::vector<PairedFiles> pairs;
  pairs.reserve(found_->by_image.size());
  for (const std::filesystem::path& image : files.input_files) {
    if (found_->by_image.contains(image)) pairs.push_back({image, {}});
  }
  return pairs;
}

// A few without boxes are usually empty scenes. Many, or any without points, are usually work that is not done yet,
// and would teach to find nothing.
void AnnotationReader::settle_unlabelled(const std::filesystem::path& targets) {
  auto& images = found_->by_image;
  std::vector<std::string> names;
  for (const auto& [image, annotation] : images) {
    if (annotation.is_unlabelled) names.push_back(path_text(image.filename()));
  }
  if (names.empty()) return;
  const bool skips = request.unlabelled.empty() ? wanted_ == Annotated::Keypoints : request.unlabelled == "skip";
  if (request.unlabelled.empty() && !skips && 2 * names.size() > images.size()) {
    fail(R"({}: {} of the {} images have no annotation: {}. Set data.unlabelled to "skip" if they are not labelled )"
         R"(yet, or to "background" if they show no object.)",
         path_text(targets), names.size(), images.size(), some_of(names));
  }
  if (skips) std::erase_if(images, [](const auto& entry) { return entry.second.is_unlabelled; });
  data.notes.push_back(fmt::format("{}, as they have no annotation: {} (data.unlabelled)",
                                   skips ? "left out" : "taken as background", some_of(names)));
}

}  // namespace tarn
