#include "tasks/detect/detect.hpp"

#include <algorithm>
#include <cmath>

#include "data/images/boxes.hpp"
#include "data/images/pixels.hpp"
#include "formats/onnx/formulas.hpp"
#include "tensor/numbers.hpp"

namespace tarn {
namespace {

/// The deviation of a spot, as a share of its box, and at least in positions.
constexpr double kSpotShare = 0.12;
constexpr double kNarrowestSpot = 0.6;
constexpr double kLeastHeat = 0.03;
constexpr double kMostIou = 0.5;
constexpr size_t kMaxPeaks = 10'000;

template <class Number>
struct Maps {
  Maps(const OutputSpec& spec, std::span<Number> numbers)
      : values(numbers), classes(spec.output[0] - 4), height(spec.output[1]), width(spec.output[2]) {}

  Number& at(int64_t channel, int64_t y, int64_t x) const {
    return values[to_size((channel * height + y) * width + x)];
  }
  /// Visits the positions that lie within `down` and `right` of one.
  void around(int64_t y, int64_t x, int64_t down, int64_t right, const auto& visit) const {
    for (int64_t row = std::max<int64_t>(y - down, 0); row <= std::min(y + down, height - 1); ++row) {
      for (int64_t column = std::max<int64_t>(x - right, 0); column <= std::min(x + right, width - 1); ++column)
        visit(row, column);
    }
  }

  std::span<Number> values;
  int64_t classes;
  int64_t height;
  int64_t width;
};

double middle_of_position(int64_t position) { return static_cast<double>(position) + 0.5; }
double heat_of(double logit) { return 1 / (1 + std::exp(-logit)); }

/// The boxes of a peak and its neighbours, weighed by their heat. In positions.
Box box_at_peak(const Maps<const float>& maps, int64_t label, int64_t y, int64_t x) {
  std::array<double, 4> sums{};
  double total = 0;
  maps.around(y, x, 1, 1, [&](int64_t row, int64_t column) {
    const double weight = std::pow(heat_of(maps.at(label, row, column)), 2);
    const std::array origin{middle_of_position(column), middle_of_position(row), 0.0, 0.0};
    for (size_t part = 0; part < 4; ++part)
      sums[part] += weight * (origin[part] + maps.at(maps.classes + static_cast<int64_t>(part), row, column));
    total += weight;
  });
  const double right = std::exp(sums[2] / total) / 2;
  const double down = std::exp(sums[3] / total) / 2;
  return {sums[0] / total - right,      sums[1] / total - down, sums[0] / total + right, sums[1] / total + down, label,
          heat_of(maps.at(label, y, x))};
}

}  // namespace

void write_heat_maps(const OutputSpec& spec, std::span<const Box> boxes, std::span<float> target) {
  const Maps maps(spec, target);
  std::vector<double> warmest(to_size(maps.height * maps.width));
  for (const Box& in_pixels : boxes) {
    const Box box = moved_between(in_pixels, spatial_size(spec.input), spatial_size(spec.output));
    const std::array size{box.right - box.left, box.bottom - box.top};
    const std::array middle{box.left + size[0] / 2, box.top + size[1] / 2};
    const std::array spread{std::max(kSpotShare * size[0], kNarrowestSpot),
                            std::max(kSpotShare * size[1], kNarrowestSpot)};
    const auto spot = [&](int64_t y, int64_t x) {
      return std::exp(-0.5 * (std::pow((middle_of_position(x) - middle[0]) / spread[0], 2) +
                              std::pow((middle_of_position(y) - middle[1]) / spread[1], 2)));
    };
    const auto nearest_y = static_cast<int64_t>(middle[1]);
    const auto nearest_x = static_cast<int64_t>(middle[0]);
    const double peak = spot(nearest_y, nearest_x);
    maps.around(nearest_y, nearest_x, std::llround(3 * spread[1]), std::llround(3 * spread[0]),
                [&](int64_t y, int64_t x) {
                  const double heat = spot(y, x) / peak;
                  if (heat < kLeastHeat) return;
                  maps.at(box.label, y, x) = std::max(maps.at(box.label, y, x), static_cast<float>(heat));
                  double& best = warmest[to_size(y * maps.width + x)];
                  if (heat <= best) return;
                  best = heat;
                  int64_t channel = maps.classes;
                  for (const double value :
                       {middle[0] - middle_of_position(x), middle[1] - middle_of_position(y), size[0], size[1]})
                    maps.at(channel++, y, x) = static_cast<float>(value);
                });
  }
}

std::vector<Box> find_boxes(const OutputSpec& spec, std::span<const float> output, const SpatialSize& image,
                            double min_score) {
  const Maps maps(spec, output);
  const double least_logit = std::log(min_score / (1 - min_score));
  std::vector<Box> peaks;
  for (int64_t at = 0; at < maps.classes * maps.height * maps.width; ++at) {
    const float logit = output[to_size(at)];
    bool is_peak = logit >= least_logit;
    if (!is_peak) continue;
    const int64_t label = at / (maps.height * maps.width);
    const int64_t y = at / maps.width % maps.height;
    const int64_t x = at % maps.width;
    maps.around(y, x, 1, 1, [&](int64_t row, int64_t column) { is_peak &= maps.at(label, row, column) <= logit; });
    if (!is_peak) continue;
    const Box box = clipped(
        moved_between(box_at_peak(maps, label, y, x), spatial_size(spec.output), spatial_size(spec.input)), image);
    if (!is_empty(box)) peaks.push_back(box);
  }
  std::ranges::stable_sort(peaks, std::greater(), &Box::score);
  peaks.resize(std::min(peaks.size(), kMaxPeaks));
  // Non-maximum suppression (NMS), within each class.
  std::vector<Box> boxes;
  for (const Box& box : peaks) {
    const auto hides = [&](const Box& kept) { return kept.label == box.label && iou(kept, box) > kMostIou; };
    if (std::ranges::none_of(boxes, hides)) boxes.push_back(box);
  }
  return boxes;
}

void find_boxes_in_onnx(const OutputSpec& spec, double min_score, onnx::Decoding& decoding) {
  onnx::require_library();
  using onnx::Formula;
  using onnx::Ints;
  const Formula& output = decoding.output;
  const auto [classes, height, width] = std::array{spec.output[0] - 4, spec.output[1], spec.output[2]};
  const onnx::Attributes around{{"kernel_shape", Ints{3, 3}}, {"pads", Ints{1, 1, 1, 1}}};
  const Formula logits = output.slice(1, 0, classes).reshaped({classes, 1, height, width});
  const Formula heat = logits("Sigmoid");
  const Formula is_peak =
      (logits >= logits("MaxPool", {}, around))("And", {logits >= std::log(min_score / (1 - min_score))});
  const Formula peaks = is_peak.reshaped({classes, height, width})("NonZero").transposed({1, 0});
  const auto at_peaks = [&](const Formula& maps) { return maps.transposed({0, 2, 3, 1})("GatherND", {peaks}); };

  std::vector<float> origins(to_size(4 * height * width));
  for (int64_t at = 0; at < height * width; ++at) {
    origins[to_size(at)] = static_cast<float>(middle_of_position(at % width));
    origins[to_size(height * width + at)] = static_cast<float>(middle_of_position(at / width));
  }
  const Formula weights = heat * heat;
  const Formula parts = output.slice(1, classes, classes + 4) + output.constant({4, height, width}, origins);
  const Formula means =
      at_peaks((weights * parts)("AveragePool", {}, around)) / at_peaks(weights("AveragePool", {}, around));
  const Formula stride = output.constant({2}, {static_cast<float>(spec.input[2]) / static_cast<float>(width),
                                               static_cast<float>(spec.input[1]) / static_cast<float>(height)});
  const auto corner = [&](double side) {
    const Formula place = (means.slice(1, 0, 2) + means.slice(1, 2, 4)("Exp") * side) * stride;
    return place.clamped(output.number(0), decoding.covered) * decoding.given / decoding.covered;
  };
  const Formula first = corner(-0.5);
  const Formula last = corner(0.5);
  const Formula boxes = first.joined({last}, 1);
  const Formula labels = peaks.slice(1, 0, 1).reshaped({-1});
  const Formula scores = at_peaks(heat).reshaped({-1});

  // A box takes part in the suppression with a score above 0: in its own class, and unless it is empty.
  const Formula is_own =
      output.number(static_cast<double>(classes)).range().reshaped({1, -1, 1})("Equal", {labels.as_float()});
  const Formula has_area = ((first < last).as_float().sum({1}) >= 2).as_float().reshaped({-1});
  const Formula kept = boxes("Unsqueeze", {output.list({0})})(
                           "NonMaxSuppression", {is_own.as_float() * has_area * scores, output.list({kMaxPeaks}),
                                                 output.number(kMostIou), output.number(0)})
                           .slice(1, 2, 3)
                           .reshaped({-1});
  const Formula order = kept("Gather", {scores("Gather", {kept}).positions_of_largest(kept("Shape"))});
  constexpr int64_t kOpen = onnx::Endpoint::kOpen;
  decoding.results = {{{"boxes", Ints{kOpen, 4}}, boxes("Gather", {order})},
                      {{"scores", Ints{kOpen}}, scores("Gather", {order})},
                      {{"labels", Ints{kOpen}, false}, labels("Gather", {order})}};
}

}  // namespace tarn
