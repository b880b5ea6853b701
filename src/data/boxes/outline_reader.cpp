// From images and the outlines of their objects to masks.
#include <numeric>

#include "data/boxes/annotations.hpp"
#include "data/images/objects.hpp"
#include "system/paths.hpp"

namespace tarn {
namespace {

/// Each object's position among the boxes, from 1. The smaller lies on top, so no format's order matters.
ObjectMap painted_objects(const Annotation& annotation, const SpatialSize& size) {
  std::vector<size_t> order(annotation.boxes.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](size_t object) { return annotation.boxes[object].area(); });
  ObjectMap map(size);
  map.count = static_cast<int32_t>(order.size());
  for (const size_t object : order) {
    Outline outline = annotation.outlines[object];
    if (outline.empty()) outline.polygons = {box_polygon(annotation.boxes[object])};
    for (std::vector<double>& points : outline.polygons) {
      for (size_t at = 0; at < points.size() && annotation.is_relative; ++at)
        points[at] *= static_cast<double>(size[2 - at % 2]);
    }
    outline.for_each_pixel(size,
                           [&](int64_t pixel) { map.numbers[to_size(pixel)] = static_cast<int32_t>(object + 1); });
  }
  return map;
}

class OutlineReader : public ObjectReader {
 public:
  OutlineReader(const DataOptions& given, const TargetHints& hints, Painted painted)
      : ObjectReader(given, hints, Annotated::Outlines), painted_(painted) {}

 private:
  void check_has_outlines() {
    size_t objects = 0;
    size_t boxes = 0;
    for (const auto& [image, annotation] : found_->by_image) {
      objects += annotation.outlines.size();
      boxes += to_size(std::ranges::count_if(annotation.outlines, &Outline::empty));
    }
    if (boxes > 0 && boxes == objects)
      fail(R"({}: has only boxes, and no outlines to make masks of. Set task = "detect".)", path_text(request.targets));
    if (boxes > 0)
      data.notes.push_back(fmt::format("{} of the {} objects are only boxes, which are filled", boxes, objects));
  }

  ReadPair prepare(std::vector<PairedFiles>& /*files*/, bool for_training, BadItems& /*bad*/) override {
    check_has_outlines();
    if (painted_ == Painted::Classes) number_classes(for_training);
    return [found = found_, given = options, painted = painted_](const PairedFiles& own, UnitSurvey& units) {
      const Annotation& annotation = found->by_image.at(own.input);
      Image input = read_annotated(own.input, annotation, given, units);
      ObjectMap map = with_place(path_text(own.input), [&] { return painted_objects(annotation, input.size()); });
      const auto box_of = [&](int32_t number) -> const Box& { return annotation.boxes[to_size(number - 1)]; };
      if (painted == Painted::Objects) {
        for (int32_t& number : map.numbers) {
          if (number > 0 && (box_of(number).is_crowd ||
                             (!annotation.names.empty() && is_background(annotation.names[to_size(number - 1)]))))
            number = 0;
        }
        map.renumber();
        return Example{{{"input", std::move(input)}, {"target", Instances{map.image()}}}};
      }
      Mask mask{Image::blank(input.size(), 1, given.classes.size() < 256 ? PixelType::Bits8 : PixelType::Bits16)};
      for (int64_t pixel = 0; pixel < mask.pixel_count(); ++pixel) {
        if (const int32_t number = map.numbers[to_size(pixel)])
          mask.set(pixel, static_cast<float>(box_of(number).label));
      }
      return Example{{{"input", std::move(input)}, {"target", std::move(mask)}}};
    };
  }

  Painted painted_;
};

}  // namespace

std::unique_ptr<SplitReader> outline_reader(const DataOptions& request, const TargetHints& hints, Painted painted) {
  return std::make_unique<OutlineReader>(request, hints, painted);
}

}  // namespace tarn
