// A number for each object's pixels.
#include <nlohmann/json.hpp>

#include "data/images/objects.hpp"
#include "data/images/painter.hpp"
#include "data/pairs/masks.hpp"
#include "data/pairs/pair_reader.hpp"
#include "data/values/kind.hpp"
#include "graph/random.hpp"
#include "system/paths.hpp"

namespace tarn {
namespace {

/// A number may stand for an object in several parts. But where most do, as in black and white, each is an object.
Instances objects_in_mask(const Image& mask) {
  const ObjectMap given(mask);
  ObjectMap parts = given;
  parts.separate_parts();
  return {(parts.count >= 2 * given.count ? parts : given).image()};
}

class InstanceReader : public PairReader {
 public:
  InstanceReader(const DataOptions& given, const TargetHints& hints) : PairReader(given, hints) {
    refuse_made_inputs();
  }

 private:
  ReadPair prepare(std::vector<PairedFiles>& /*files*/, bool /*for_training*/, BadItems& /*bad*/) override {
    return [given = options](const PairedFiles& own, UnitSurvey& units) {
      Image input = read_scaled(own.input, given, given.shape[0], units);
      const Image mask = read_mask_file(own.target, given);
      check_mask_size(mask, input, own);
      if (const MaskShapes shapes(mask); shapes.are_smoothed() && !shapes.number_instances())
        fail(
            "{}: its edges are smoothed, so its values are not the numbers of objects. Resize a mask by the nearest "
            "pixel.",
            path_text(own.target));
      return Example{{{"input", std::move(input)},
                      {"target", with_place(path_text(own.target), [&] { return objects_in_mask(mask); })}}};
    };
  }
};

struct InstancesKind : ValueKind {
  InstancesKind()
      : ValueKind({.noun = "numbered objects", .is_spatial = true, .is_image = true, .has_classes = true}) {}

  std::unique_ptr<SplitReader> reader(const DataOptions& request, TargetHints hints) const override {
    if (has_annotated_targets(request)) return outline_reader(request, hints, Painted::Objects);
    return std::make_unique<InstanceReader>(request, hints);
  }
  AnyValue converted(const AnyValue& other, const Shape& output) const override {
    const AnyValue mask = other.get_if<Mask>() != nullptr ? other : kind_of<Mask>().converted(other, output);
    return mask ? objects_in_mask(mask.as<Mask>()) : AnyValue();
  }
  const Image* image(const AnyValue& value) const override { return &value.as<Instances>(); }

  AnyValue warped(const AnyValue& value, const Warp& warp) const override {
    return Instances{warped_labels(value.as<Instances>(), warp)};
  }
  AnyValue resized(const AnyValue& value, const SpatialSize& from, const SpatialSize& to, Filter) const override {
    return Instances{resized_along(value.as<Instances>(), from, to, Filter::Nearest)};
  }

  void describe(const std::string& name, const AnyValue& value, const Classes&, PredictionJson& json) const override {
    const std::vector<ObjectExtent> objects = measure_objects(ObjectMap(value.as<Instances>()));
    json["count"] = objects.size();
    PredictionJson& list = json[name] = PredictionJson::array();
    for (const auto& [x, y, area, box] : objects) {
      list.push_back({{"x", to_hundredths(x)},
                      {"y", to_hundredths(y)},
                      {"area", area},
                      {"box", {box.left, box.top, box.right, box.bottom}}});
    }
  }
  void describe(const AnyValue& value, const Classes&, std::vector<std::string>& columns) const override {
    columns.push_back(std::to_string(ObjectMap(value.as<Instances>()).count));
  }
  TextRows tabulated(const AnyValue& value, const Classes& /*classes*/) const override {
    const std::vector<ObjectExtent> objects = measure_objects(ObjectMap(value.as<Instances>()));
    TextRows table{{"count", "object", "x", "y", "area", "left", "top", "right", "bottom"}};
    for (const auto& [x, y, area, box] : objects) {
      std::vector row{std::to_string(objects.size()), std::to_string(table.size())};
      for (const double number : {x, y, static_cast<double>(area), box.left, box.top, box.right, box.bottom})
        row.push_back(fmt::format("{}", to_hundredths(number)));
      table.push_back(std::move(row));
    }
    if (objects.empty()) table.emplace_back(table.front().size()).front() = "0";
    return table;
  }

  Image drawn(const AnyValue& value, const Image& input, const Classes& /*classes*/) const override {
    const Image numbers = ObjectMap(value.as<Instances>()).image();
    Painter painter(input);
    for (int64_t pixel = 0; pixel < numbers.pixel_count(); ++pixel) {
      if (const auto number = static_cast<uint32_t>(numbers.at(pixel)))
        painter.blend(pixel, random::mix(number) >> 8 | 0x303030, is_on_edge(numbers, pixel) ? 1 : 0.35);
    }
    return std::move(painter.image);
  }
  Image drawn_errors(const AnyValue& wanted, const AnyValue& predicted, const Image& input,
                     const Classes& /*classes*/) const override {
    return marked_errors(wanted.as<Instances>(), predicted.as<Instances>(), input,
                         [](float truth, float given) { return (truth > 0) != (given > 0); });
  }
};

}  // namespace

template <>
const ValueKind& kind_of<Instances>() {
  static const InstancesKind kind;
  return kind;
}

}  // namespace tarn
