// Stands in for the readers of boxes in a build without their libraries.
#include "data/boxes/annotations.hpp"

namespace tarn {
namespace {

[[noreturn]] void refuse_annotations() {
  fail("this build cannot read annotations of boxes or points. Install pugixml and yaml-cpp, and build again.");
}

}  // namespace

YoloDescription read_yolo_description(const std::filesystem::path& /*file*/) { refuse_annotations(); }
ShapeCounts count_shapes(const std::vector<std::filesystem::path>& /*files*/) { refuse_annotations(); }

std::unique_ptr<SplitReader> box_reader(const DataOptions& /*request*/, const TargetHints& /*hints*/) {
  refuse_annotations();
}

std::unique_ptr<SplitReader> outline_reader(const DataOptions& request, const TargetHints& hints, Painted /*painted*/) {
  return box_reader(request, hints);
}

std::unique_ptr<SplitReader> keypoint_reader(const DataOptions& request, const TargetHints& hints) {
  return box_reader(request, hints);
}

}  // namespace tarn
