// Named points. For each, a model gives a map of logits: a softmax over its positions and "nowhere" says where it is.
#include "formats/onnx/formulas.hpp"
#include "tarn/ops.hpp"
#include "tasks/keypoints/sides.hpp"
#include "tasks/scoring.hpp"
#include "tensor/fail.hpp"

namespace tarn {
namespace {

/// The deviation of a point's spot, and how far that reaches, in positions of the map.
constexpr double kDeviation = 0.8;
constexpr int64_t kReach = 3;
constexpr int kRounds = 16;

/// One axis of the maps.
struct MapAxis {
  MapAxis(const OutputSpec& spec, int axis)
      : size(spec.output[axis]), stride(static_cast<double>(spec.input[axis]) / static_cast<double>(size)) {}

  double position_of(double pixel) const { return (pixel + 0.5) / stride - 0.5; }
  double pixel_of(double position) const { return (position + 0.5) * stride - 0.5; }
  /// The first position within reach of one, and the end of those.
  std::pair<int64_t, int64_t> near(int64_t position) const {
    return {std::max<int64_t>(position - kReach, 0), std::min(position + kReach + 1, size)};
  }
  /// The shares of the positions near `middle` in a spot around `place`.
  std::vector<double> spot(double place, int64_t middle) const {
    std::vector<double> shares;
    for (auto [at, end] = near(middle); at < end; ++at)
      shares.push_back(std::exp(-0.5 * std::pow((static_cast<double>(at) - place) / kDeviation, 2)));
    const double total = std::reduce(shares.begin(), shares.end());
    for (double& share : shares) share /= total;
    return shares;
  }
  /// The place whose spot has this mean near `middle`. They differ where the map's border cuts the spot.
  double place_with_mean(double mean, int64_t middle) const {
    double place = mean;
    for (int round = 0; round < kRounds; ++round) {
      double error = mean;
      for (int64_t at = near(middle).first; const double share : spot(place, middle))
        error -= share * static_cast<double>(at++);
      place =
          std::clamp(place + error, std::max(mean - 1.5, -0.5), std::min(mean + 1.5, static_cast<double>(size) - 0.5));
    }
    return place;
  }
  /// `pixel_of(place_with_mean())` as a graph. `is_near` marks the positions near each point's middle.
  onnx::Formula pixel_with_mean(const onnx::Formula& mean, const onnx::Formula& is_near,
                                const onnx::Formula& positions) const {
    const onnx::Formula low = (mean - 1.5)("Max", {mean.number(-0.5)});
    const onnx::Formula high = (mean + 1.5)("Min", {mean.number(static_cast<double>(size) - 0.5)});
    onnx::Formula place = mean;
    for (int round = 0; round < kRounds; ++round) {
      const onnx::Formula away = (positions - place) / kDeviation;
      const onnx::Formula shares = (away * away * -0.5)("Exp") * is_near;
      place = (place + mean - (shares * positions).sum({1, 2}) / shares.sum({1, 2})).clamped(low, high);
    }
    return (place + 0.5) * stride - 0.5;
  }

  int64_t size;
  double stride;
};

/// The logit of "nowhere". With it, a map of zeros has its point at even odds.
double nowhere_logit(int64_t positions) { return std::log(static_cast<double>(positions)); }

class PointMeter : public Meter {
 public:
  PointMeter(const Task& task, int64_t samples)
      : task_(task), by_point_(to_size(task.classes())), by_image_(to_size(samples)) {}

  double add(int64_t index, const Example& wanted, const Tile& tile) override {
    Example prediction;
    task_.decode(tile, prediction);
    const auto& truth = wanted.get<Keypoints>("keypoints");
    const double tolerance = 0.01 * std::hypot(tile.region.whole[1], tile.region.whole[2]);
    for (size_t label = 0; label < truth.points.size(); ++label) {
      const Keypoint& own = truth.points[label];
      const Keypoint& found = prediction.get<Keypoints>("keypoints").points[label];
      if (own.score == 0) continue;
      const double distance = std::hypot(found.x - own.x, found.y - own.y);
      const Sums one{1, distance <= tolerance ? 1.0 : 0.0, distance * truth.scale};
      for (Sums* sums : {&by_point_[label], &by_image_[to_size(index)]})
        std::ranges::transform(*sums, one, sums->begin(), std::plus());
    }
    return 1;
  }

  Evaluation finish(ProcessGroup& processes) override {
    sum_rows(by_point_, processes);
    sum_rows(by_image_, processes);
    Evaluation scores{.case_title = "mean distance"};
    Sums all{};
    for (const Sums& sums : by_point_) {
      std::ranges::transform(all, sums, all.begin(), std::plus());
      scores.per_class["within"].push_back(ratio_of(sums[1], sums[0]));
    }
    scores.other_metrics = {{"pck", ratio_of(all[1], all[0])}, {"mean_distance", ratio_of(all[2], all[0])}};
    std::vector<double> distances(by_image_.size());
    std::ranges::transform(by_image_, distances.begin(), [](const Sums& sums) { return ratio_of(sums[2], sums[0]); });
    pick_cases(distances, scores, false);
    return scores;
  }

 private:
  /// The points that are there, those that were found, and their distances in the pixels of the files.
  using Sums = std::array<double, 3>;

  const Task& task_;
  std::vector<Sums> by_point_;
  std::vector<Sums> by_image_;
};

class FindKeypoints : public Task {
 public:
  explicit FindKeypoints(const OutputSpec& model) : Task(model), partners_(mirror_partners(model.class_names)) {
    if (spec.input.rank() != 3 || spec.output.rank() != 3)
      fail(R"(the task "keypoints" needs a map for each point, but the model turns {} into {})", spec.input.str(),
           spec.output.str());
  }

  int64_t classes() const override { return spec.output[0]; }
  bool takes_mirror_images() const override { return std::ssize(partners_) == classes(); }

  void encode(const Example& example, const BatchItem& item) const override {
    const auto& [points, scale, are_mirrored] = example.get<Keypoints>("keypoints");
    if (std::ssize(points) != classes()) fail("has {} points, but the model has {}", points.size(), classes());
    const std::span<float> target = item.add("target", spec.output);
    const MapAxis down(spec, 1);
    const MapAxis right(spec, 2);
    for (size_t label = 0; label < points.size(); ++label) {
      const Keypoint& point = points[are_mirrored ? partners_.at(label) : label];
      if (point.score == 0) continue;
      const double y = down.position_of(point.y);
      const double x = right.position_of(point.x);
      float* const map = &target[label * to_size(down.size * right.size)];
      const std::vector<double> along = right.spot(x, std::llround(x));
      for (int64_t row = down.near(std::llround(y)).first; const double share : down.spot(y, std::llround(y))) {
        std::ranges::transform(along, map + row++ * right.size + right.near(std::llround(x)).first,
                               [&](double other) { return static_cast<float>(share * other); });
      }
    }
  }

  Tensor loss(const Loss& configured, const NamedTensors& outputs, const NamedTensors& batch) const override {
    const Tensor& output = outputs.begin()->second;
    const int64_t positions = output.shape().positions();
    const Shape rows{output.shape().elements() / positions, positions};
    const Tensor logits = ops::pad(reshape(output, rows), 1, {0, 1}, ops::PadMode::Constant, nowhere_logit(positions));
    const Tensor somewhere = reshape(batch["target"], rows);
    return cross_entropy(logits, concat({somewhere, 1 - sum(somewhere, {1})}),
                         std::get<CrossEntropy>(configured.options()));
  }

  void check() const override {
    if (!std::holds_alternative<CrossEntropy>(spec.loss))
      fail(R"(the task "keypoints" needs loss.type = "cross_entropy")");
  }

  void decode(const Tile& tile, Example& prediction) const override {
    const auto positions = to_size(spec.output.sample().elements());
    Keypoints found;
    for (size_t label = 0; label < to_size(classes()); ++label)
      found.points.push_back(find_point(tile.output().values<float>().subspan(label * positions, positions), tile));
    prediction.set("keypoints", std::move(found));
  }

  // As `find_point`, for all points at once.
  void decode_in_onnx(onnx::Decoding& decoding) const override {
    onnx::require_library();
    using onnx::Formula;
    const std::array axes{MapAxis(spec, 2), MapAxis(spec, 1)};
    const Formula maps = decoding.output.reshaped({classes(), axes[1].size, axes[0].size});
    const auto of_axis = [](const Formula& both, int64_t axis) { return both.slice(0, axis, axis + 1); };
    const auto counted = [&](int64_t axis) {
      return maps.number(static_cast<double>(axes[to_size(axis)].size))
          .range()
          .reshaped({1, axis == 0 ? 1 : -1, axis == 0 ? -1 : 1});
    };
    const std::array positions{counted(0), counted(1)};
    const auto is_shown = [&](int64_t axis) {
      return positions[to_size(axis)] * axes[to_size(axis)].stride < of_axis(decoding.covered, axis);
    };
    const Formula shown = is_shown(0)("And", {is_shown(1)})("Where", {maps, maps.number(-HUGE_VAL)});
    const Formula peak = shown.reshaped({classes(), -1, 1})("ArgMax", {}, {{"axis", int64_t{1}}});
    const Formula highest = shown("ReduceMax", {}, {{"axes", onnx::Ints{1, 2}}});
    const Formula across = maps.list({axes[0].size});
    const auto near = [&](size_t axis) {
      return ((positions[axis] - peak(axis == 0 ? "Mod" : "Div", {across}).as_float())("Abs") < kReach + 0.5)
          .as_float();
    };
    const std::array is_near{near(0), near(1)};
    const Formula odds = (maps - highest)("Exp");
    const Formula own = odds * is_near[0] * is_near[1];
    const Formula spot = own.sum({1, 2});
    const auto pixel = [&](int64_t axis) {
      const size_t at = to_size(axis);
      const Formula covered = of_axis(decoding.covered, axis);
      const Formula place =
          axes[at].pixel_with_mean((own * positions[at]).sum({1, 2}) / spot, is_near[at], positions[at]);
      return (place + 0.5).clamped(maps.number(0), covered) * of_axis(decoding.given, axis) / covered - 0.5;
    };
    const Formula total = odds.sum({1, 2}) + (maps.number(nowhere_logit(axes[0].size * axes[1].size)) - highest)("Exp");
    decoding.results = {
        {{"keypoints", onnx::Ints{classes(), 3}}, pixel(0).joined({pixel(1), spot / total}, 2).reshaped({-1, 3})}};
  }

  std::unique_ptr<Meter> meter(const Dataset& data) const override {
    return std::make_unique<PointMeter>(*this, data.size());
  }

 private:
  /// The middle of the spot around the highest logit within the image. Its score is that spot's probability.
  Keypoint find_point(std::span<const float> map, const Tile& tile) const {
    const MapAxis down(spec, 1);
    const MapAxis right(spec, 2);
    int64_t peak = 0;
    tile.output_region().for_each_pixel(
        [&](int64_t at, int64_t /*pixel*/) { peak = map[to_size(at)] > map[to_size(peak)] ? at : peak; });
    const auto odds = [&](double logit) { return std::exp(logit - map[to_size(peak)]); };
    double total = odds(nowhere_logit(std::ssize(map)));
    for (const float logit : map) total += odds(logit);
    Keypoint sums{0, 0, 0};
    for (auto [y, bottom] = down.near(peak / right.size); y < bottom; ++y) {
      for (auto [x, end] = right.near(peak % right.size); x < end; ++x) {
        const double own = odds(map[to_size(y * right.size + x)]);
        sums = {sums.x + own * static_cast<double>(x), sums.y + own * static_cast<double>(y), sums.score + own};
      }
    }
    if (!std::isfinite(sums.score)) return {0, 0, 0};
    const auto pixel = [&](const MapAxis& axis, double sum, int64_t middle, int64_t side) {
      return std::clamp(axis.pixel_of(axis.place_with_mean(sum / sums.score, middle)), -0.5,
                        static_cast<double>(side) - 0.5);
    };
    return {pixel(right, sums.x, peak % right.size, tile.region.whole[2]),
            pixel(down, sums.y, peak / right.size, tile.region.whole[1]), sums.score / total};
  }

  std::vector<size_t> partners_;
};

}  // namespace

TaskType keypoints_task() {
  return task_type<FindKeypoints>({.name = "keypoints",
                                   .fields = {field<Keypoints>("keypoints")},
                                   .sizing = Sizing::Letterbox,
                                   .metrics = {{"pck", "PCK", true}, {"mean_distance", "mean distance"}},
                                   .loss = CrossEntropy{}});
}

}  // namespace tarn
