// From a folder of images and their annotations to pairs. All formats give the same boxes.
#include <algorithm>
#include <cmath>
#include <map>
#include <mutex>

#include "data/bad_items.hpp"
#include "data/boxes/annotations.hpp"
#include "data/images/boxes.hpp"
#include "data/images/pixels.hpp"
#include "data/pairs/pair_reader.hpp"
#include "data/values/kind.hpp"
#include "system/paths.hpp"

namespace tarn {
namespace {

/// In one order and to a 64th of a pixel, so that the format and its digits do not matter.
std::vector<Box> boxes_in_pixels(const Annotation& annotation, const Image& image) {
  std::vector<Box> boxes = annotation.boxes;
  for (Box& box : boxes) {
    if (annotation.is_relative) box = moved_between(box, {1, 1, 1}, image.size());
    for (double* side : {&box.left, &box.top, &box.right, &box.bottom}) *side = std::round(*side * 64) / 64;
  }
  std::ranges::sort(boxes, {},
                    [](const Box& box) { return std::tuple(box.label, box.top, box.left, box.bottom, box.right); });
  return boxes;
}

/// What became of a split's boxes, by the place of their annotation.
class BoxCensus {
 public:
  /// From any thread. `given` are in the file's pixels, and `fitted` in the model's.
  void add(const std::string& place, std::span<const Box> given, std::span<const Box> fitted) {
    const auto longer_side = [](const Box& box) { return std::max(box.right - box.left, box.bottom - box.top); };
    Counts own{given.size(), given.size() - fitted.size()};
    for (const Box& box : given) own.below_a_pixel += longer_side(box) <= 1 ? 1U : 0;
    for (const Box& box : fitted) {
      if (!box.is_crowd) own.sizes.push_back(longer_side(box));
    }
    const std::lock_guard lock(mutex_);
    by_place_[place] = std::move(own);
  }

  /// Notes the boxes that were left out. For training, it throws if most are of no use.
  void report(const std::string& targets, const Preprocessing& options, bool for_training,
              std::vector<std::string>& notes) const {
    constexpr double kLeastSide = 3;
    Counts all;
    std::string first_dropped;
    for (const auto& [place, own] : by_place_) {
      if (all.dropped == 0) first_dropped = place;
      all.given += own.given;
      all.dropped += own.dropped;
      all.below_a_pixel += own.below_a_pixel;
      all.sizes.insert(all.sizes.end(), own.sizes.begin(), own.sizes.end());
    }
    const std::string dropped = fmt::format("{} box{} empty or outside the image, as in {}", all.dropped,
                                            all.dropped == 1 ? " that is" : "es that are", first_dropped);
    if (2 * all.dropped > all.given) fail("most boxes cannot be used: of {}, there are {}", all.given, dropped);
    if (all.dropped > 0) notes.push_back("left out " + dropped);
    if (2 * all.below_a_pixel > all.given)
      fail("{}: most boxes are no larger than a pixel. VOC's and COCO's are in pixels, not in shares of the image.",
           targets);
    if (!for_training || all.given == 0) return;
    if (all.sizes.empty()) fail("{}: every box has iscrowd set, and a crowd does not train", targets);
    const auto median = all.sizes.begin() + std::ssize(all.sizes) / 2;
    std::ranges::nth_element(all.sizes, median);
    if (*median >= kLeastSide) return;
    fail(
        "{}: once the images are resized to fit {}, the usual object is {:.2g} pixels wide, which is too small to "
        "find. "
        "Raise data.side or model.input about {:.0f} times, or cut the images into tiles.",
        targets, Shape(options.shape).str(), *median, 8 / *median);
  }

 private:
  struct Counts {
    size_t given = 0;
    size_t dropped = 0;
    size_t below_a_pixel = 0;
    std::vector<double> sizes{};
  };

  std::mutex mutex_;
  std::map<std::string, Counts> by_place_;
};

class BoxReader : public ObjectReader {
 public:
  BoxReader(const DataOptions& given, const TargetHints& hints) : ObjectReader(given, hints, Annotated::Boxes) {}

 private:
  ReadPair prepare(std::vector<PairedFiles>& /*files*/, bool for_training, BadItems& /*bad*/) override {
    number_classes(for_training);
    census_ = std::make_shared<BoxCensus>();
    return [found = found_, census = census_, given = options, sizing = hints_.sizing](const PairedFiles& own,
                                                                                       UnitSurvey& units) {
      const Annotation& annotation = found->by_image.at(own.input);
      const Example whole{{{"input", read_annotated(own.input, annotation, given, units)}}};
      const Image& image = *whole.input();
      return with_place(path_text(own.input), [&] {
        const Boxes boxes = boxes_in_pixels(annotation, image);
        const AnyValue inside = kind_of<Boxes>().resized(boxes, image.size(), image.size(), {});
        Example example = sized({{whole.values.front(), {"target", inside}}}, given, sizing);
        census->add(annotation.place, boxes, example.get<Boxes>("target"));
        return example;
      });
    };
  }

  void finish_split(const UnitSurvey& /*units*/, bool for_training) override {
    census_->report(path_text(for_training || request.test_targets.empty() ? request.targets : request.test_targets),
                    options, for_training, data.notes);
  }

  /// Of the split that is being read. Its pairs keep it alive.
  std::shared_ptr<BoxCensus> census_;
};

}  // namespace

std::unique_ptr<SplitReader> box_reader(const DataOptions& request, const TargetHints& hints) {
  return std::make_unique<BoxReader>(request, hints);
}

}  // namespace tarn
