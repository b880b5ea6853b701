#pragma once

#include <map>
#include <set>

#include "data/boxes/annotations.hpp"
#include "data/layout/paired_files.hpp"

/// Finds and parses the annotations of a folder of images, in whichever format they are.
namespace tarn {

struct AnnotatedImages {
  std::map<std::filesystem::path, Annotation> by_image;
  /// The names that YOLO's numbers stand for, if a file lists them.
  std::vector<std::string> yolo_names;
  /// The classes that the files list, whether or not they have boxes.
  std::set<std::string> declared;
};

UnpairedFiles list_box_files(const std::filesystem::path& inputs, const std::filesystem::path& targets);

AnnotatedImages read_annotations(const UnpairedFiles& files, BadItems& bad, std::vector<std::string>& notes);

}  // namespace tarn
