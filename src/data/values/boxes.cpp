// Objects, each with a class.
#include "data/images/boxes.hpp"

#include <nlohmann/json.hpp>

#include "data/images/painter.hpp"
#include "data/pairs/pair_reader.hpp"
#include "data/values/kind.hpp"
#include "formats/content_hash.hpp"

namespace tarn {
namespace {

struct BoxesKind : ValueKind {
  BoxesKind() : ValueKind({.noun = "boxes", .is_spatial = true, .has_classes = true, .skips_background = true}) {}

  std::unique_ptr<SplitReader> reader(const DataOptions& request, TargetHints hints) const override {
    return box_reader(request, hints);
  }
  // An image without a target shows no object.
  AnyValue converted(const AnyValue& other, const Shape& /*output*/) const override {
    return other ? AnyValue() : Boxes();
  }

  // A box that is mostly cut off is left out.
  AnyValue warped(const AnyValue& value, const Warp& warp) const override {
    constexpr double kLeastShown = 0.5;
    Boxes boxes;
    for (const Box& box : value.as<Boxes>()) {
      const Box moved = warp.move(box);
      const Box shown = clipped(moved, warp.crop());
      if (!is_empty(shown) && shown.area() >= kLeastShown * moved.area()) boxes.push_back(shown);
    }
    return boxes;
  }
  AnyValue resized(const AnyValue& value, const SpatialSize& from, const SpatialSize& to, Filter) const override {
    Boxes boxes = value.as<Boxes>();
    for (Box& box : boxes) box = from == to ? clipped(box, from) : moved_between(clipped(box, from), from, to);
    std::erase_if(boxes, is_empty);
    return boxes;
  }

  uint64_t hash(const AnyValue& value, uint64_t seed) const override {
    for (const Box& box : value.as<Boxes>()) {
      const std::array all{box.left, box.top, box.right, box.bottom,
                           static_cast<double>(box.is_crowd ? ~box.label : box.label)};
      seed = content_hash(std::as_bytes(std::span(all)), seed);
    }
    return seed;
  }
  void count_classes(const AnyValue& value, int64_t /*classes*/, ClassCounts& counts) const override {
    for (const Box& box : value.as<Boxes>()) ++counts[box.label];
  }

  void describe(const std::string& name, const AnyValue& value, const Classes& classes,
                PredictionJson& json) const override {
    json[name] = PredictionJson::array();
    for (const Box& box : value.as<Boxes>()) {
      json[name].push_back(
          {{"class", classes.name(box.label)},
           {"label", box.label},
           {"score", box.score},
           {"box",
            {to_hundredths(box.left), to_hundredths(box.top), to_hundredths(box.right), to_hundredths(box.bottom)}}});
      if (box.label < std::ssize(classes.numbers))
        json[name].back()["category_id"] = classes.numbers[to_size(box.label)];
    }
  }
  void describe(const AnyValue& value, const Classes& classes, std::vector<std::string>& columns) const override {
    for (const Box& box : value.as<Boxes>()) {
      columns.push_back(fmt::format("{} {:.1f}% [{:.0f}, {:.0f}, {:.0f}, {:.0f}]", classes.name(box.label),
                                    100 * box.score, box.left, box.top, box.right, box.bottom));
    }
  }
  Image drawn(const AnyValue& value, const Image& input, const Classes& classes) const override {
    Painter painter(input);
    const auto& boxes = value.as<Boxes>();
    for (const Box& box : boxes) painter.outline(box, classes.colors[to_size(box.label)]);
    // The most confident come first, and so get the room.
    for (const Box& box : boxes) painter.caption(box, boxes, classes.names, classes.colors[to_size(box.label)]);
    return std::move(painter.image);
  }
};

}  // namespace

template <>
const ValueKind& kind_of<Boxes>() {
  static const BoxesKind kind;
  return kind;
}

}  // namespace tarn
