// Named points of one animal or part.
#include <nlohmann/json.hpp>

#include "data/images/painter.hpp"
#include "data/pairs/pair_reader.hpp"
#include "data/values/kind.hpp"
#include "formats/content_hash.hpp"

namespace tarn {
namespace {

struct KeypointsKind : ValueKind {
  KeypointsKind()
      : ValueKind({.noun = "named points", .is_spatial = true, .has_classes = true, .skips_background = true}) {}

  std::unique_ptr<SplitReader> reader(const DataOptions& request, TargetHints hints) const override {
    return keypoint_reader(request, hints);
  }
  // Numbers are x and y in turn. NaN or a number left of or above the image marks a missing point.
  AnyValue converted(const AnyValue& other, const Shape& /*output*/) const override {
    if (other.get_if<Array>() == nullptr) return {};
    const std::vector<float> numbers = other.as<Array>().to_vector();
    if (numbers.size() % 2 != 0) return {};
    Keypoints all;
    for (size_t at = 0; at < numbers.size(); at += 2) {
      const bool is_there = numbers[at] > -1 && numbers[at + 1] > -1;
      all.points.push_back(is_there ? Keypoint{numbers[at], numbers[at + 1]} : Keypoint{.score = 0});
    }
    return all;
  }

  AnyValue warped(const AnyValue& value, const Warp& warp) const override {
    Keypoints all = value.as<Keypoints>();
    all.are_mirrored ^= warp.mirrors();
    for (Keypoint& point : all.points) {
      const auto [y, x] = warp.move(Warp::Point{point.y + 0.5, point.x + 0.5});
      const bool is_shown =
          std::min(x, y) >= 0 && y <= static_cast<double>(warp.crop()[1]) && x <= static_cast<double>(warp.crop()[2]);
      point = {x - 0.5, y - 0.5, is_shown ? point.score : 0};
    }
    return all;
  }
  AnyValue resized(const AnyValue& value, const SpatialSize& from, const SpatialSize& to, Filter) const override {
    const auto factor = [&](size_t axis) { return static_cast<double>(to[axis]) / static_cast<double>(from[axis]); };
    Keypoints all = value.as<Keypoints>();
    all.scale /= std::sqrt(factor(1) * factor(2));
    for (Keypoint& point : all.points)
      point = {(point.x + 0.5) * factor(2) - 0.5, (point.y + 0.5) * factor(1) - 0.5, point.score};
    return all;
  }
  void finish(AnyValue& value, PixelType, const Preprocessing&, const Classes&) const override {
    value.edit<Keypoints>().scale = 1;
  }

  uint64_t hash(const AnyValue& value, uint64_t seed) const override {
    return content_hash(std::as_bytes(std::span(value.as<Keypoints>().points)), seed);
  }

  void describe(const std::string& name, const AnyValue& value, const Classes& classes,
                PredictionJson& json) const override {
    PredictionJson& list = json[name] = PredictionJson::array();
    for (const auto& [x, y, score] : value.as<Keypoints>().points)
      list.push_back({{"name", classes.name(std::ssize(list))},
                      {"x", to_hundredths(x)},
                      {"y", to_hundredths(y)},
                      {"score", score}});
  }
  void describe(const AnyValue& value, const Classes& classes, std::vector<std::string>& columns) const override {
    for (int64_t label = 0; const auto& [x, y, score] : value.as<Keypoints>().points)
      columns.push_back(fmt::format("{} {:.1f}% [{:.1f}, {:.1f}]", classes.name(label++), 100 * score, x, y));
  }
  TextRows tabulated(const AnyValue& value, const Classes& classes) const override {
    TextRows table(2);
    for (int64_t label = 0; const auto& [x, y, score] : value.as<Keypoints>().points) {
      for (const char* column : {"_x", "_y", "_score"}) table[0].push_back(classes.name(label) + column);
      for (const double number : {x, y, score}) table[1].push_back(fmt::format("{:.2f}", number));
      ++label;
    }
    return table;
  }

  // Names beside the points would hide them, so they stand in a corner.
  Image drawn(const AnyValue& value, const Image& input, const Classes& classes) const override {
    constexpr double kLeastShown = 0.1;
    const std::vector<Keypoint>& points = value.as<Keypoints>().points;
    Painter painter(input);
    for (int64_t label = 0; label < std::ssize(points); ++label) {
      painter.caption(0, static_cast<double>((label + 1) * painter.caption_height()), classes.names, label,
                      points[to_size(label)].score, classes.colors[to_size(label)]);
    }
    for (auto color = classes.colors.begin(); const auto& [x, y, score] : points) {
      if (score >= kLeastShown) painter.mark(x + 0.5, y + 0.5, *color);
      ++color;
    }
    return std::move(painter.image);
  }
};

}  // namespace

template <>
const ValueKind& kind_of<Keypoints>() {
  static const KeypointsKind kind;
  return kind;
}

}  // namespace tarn
