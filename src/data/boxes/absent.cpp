// Stands in for the readers of boxes in a build without their libraries.
#include "data/pairs/pair_reader.hpp"

namespace tarn {

std::unique_ptr<SplitReader> box_reader(const DataOptions& /*request*/, const TargetHints& /*hints*/) {
  fail("this build cannot read annotations of boxes or points. Install pugixml and yaml-cpp, and build again.");
}

std::unique_ptr<SplitReader> outline_reader(const DataOptions& request, const TargetHints& hints, Painted /*painted*/) {
  return box_reader(request, hints);
}

std::unique_ptr<SplitReader> keypoint_reader(const DataOptions& request, const TargetHints& hints) {
  return box_reader(request, hints);
}

}  // namespace tarn
