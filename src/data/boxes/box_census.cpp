#include "data/boxes/box_census.hpp"

#include <algorithm>

#include "tensor/fail.hpp"

namespace tarn {

void BoxCensus::add(const std::string& place, std::span<const Box> given, std::span<const Box> fitted) {
  const auto longer_side = [](const Box& box) { return std::max(box.right - box.left, box.bottom - box.top); };
  Counts own{given.size(), given.size() - fitted.size()};
  for (const Box& box : given) own.below_a_pixel += longer_side(box) <= 1 ? 1U : 0;
  for (const Box& box : fitted) {
    if (!box.is_crowd) own.sizes.push_back(longer_side(box));
  }
  const std::lock_guard lock(mutex_);
  by_place_[place] = std::move(own);
}

void BoxCensus::report(const std::string& targets, const Preprocessing& options, bool for_training,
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
      "{}: once the images are resized to fit {}, the usual object is {:.2g} pixels wide, which is too small to find. "
      "Raise data.side or model.input about {:.0f} times, or cut the images into tiles.",
      targets, Shape(options.shape).str(), *median, 8 / *median);
}

}  // namespace tarn
