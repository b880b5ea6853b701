// How unusual an image is, from a model that gives that for each of its patches and has seen only good images.
#include "data/images/pixels.hpp"
#include "data/warp.hpp"
#include "tarn/ops.hpp"
#include "tasks/scoring.hpp"
#include "tensor/fail.hpp"

namespace tarn {
namespace {

/// As in AnomalyDINO, the mean of the highest hundredth of the map. The letterbox's padding is left out.
double image_score(const Tile& tile) {
  const std::span<const float> map = tile.output().values<float>();
  std::vector<float> own;
  tile.output_region().for_each_pixel([&](int64_t at, int64_t /*pixel*/) { own.push_back(map[to_size(at)]); });
  const int64_t count = std::clamp<int64_t>((std::ssize(map) + 50) / 100, 1, std::ssize(own));
  std::ranges::partial_sort(own, own.begin() + count, std::greater());
  return std::accumulate(own.begin(), own.begin() + count, 0.0) / static_cast<double>(count);
}

Image heat_map(const Tile& tile) {
  const SpatialSize& frame = tile.region.size;
  const Image coarse = image_of(tile.output().values<float>(), 1, spatial_size(tile.output().shape()));
  std::vector<float> covered(to_size(Shape(tile.region.whole).elements()));
  Warp(frame, tile.region.whole, {}).move(resize(coarse, frame[2], frame[1]), Filter::Nearest, 1, covered);
  return image_of(covered, 1, tile.region.whole);
}

/// The score that 1 in 40 further good images would exceed, if the logarithms of their scores are normal. It allows
/// for how little a few scores show, by Student's t in Cornish and Fisher's expansion.
std::optional<double> threshold_for(std::vector<double> good) {
  constexpr double kZ = 1.96;
  constexpr size_t kLeastImages = 3;  // with two, the bound would pass nearly any defect
  if (good.size() < kLeastImages) return std::nullopt;
  const auto count = static_cast<double>(good.size());
  for (double& score : good) score = std::log(std::max(score, 1e-6));
  const double mean = mean_of(good);
  for (double& score : good) score = (score - mean) * (score - mean);
  const double freedom = count - 1;
  const double t = kZ + (std::pow(kZ, 3) + kZ) / (4 * freedom) +
                   (5 * std::pow(kZ, 5) + 16 * std::pow(kZ, 3) + 3 * kZ) / (96 * freedom * freedom);
  // Copies of one image must not be flagged for their rounding.
  return std::exp(mean + std::max(t * std::sqrt(mean_of(good) * (count + 1) / freedom), 0.01));
}

/// The area under the ROC curve, from the counts of the good and the defective at each score, rising.
double auroc(std::span<const std::array<double, 2>> counts) {
  double good_below = 0;
  double defective = 0;
  double in_order = 0;
  for (const auto& [good, bad] : counts) {
    in_order += bad * (good_below + good / 2);
    good_below += good;
    defective += bad;
  }
  return ratio_of(in_order, good_below * defective);
}

class AnomalyMeter : public Meter {
 public:
  AnomalyMeter(const OutputSpec& spec, int64_t samples) : spec_(spec), images_(to_size(samples)), pixels_(1 << 16) {}

  double add(int64_t index, const Example& wanted, const Tile& tile) override {
    const auto& truth = wanted.get<Anomaly>("anomaly");
    images_[to_size(index)] = {image_score(tile), truth.is_anomalous() ? 1.0 : 0.0};
    if (truth.is_anomalous() && truth.map.pixels.empty()) return 1;
    const Image map = heat_map(tile);
    for (int64_t pixel = 0; pixel < map.pixel_count(); ++pixel) {
      const float score = map.at(pixel);
      const bool is_defect = truth.is_anomalous() && 2 * truth.map.at(pixel) > truth.map.white();
      ++pixels_[stored_as<uint16_t>(32768 + 32768 * score / (1 + std::abs(score)))][is_defect ? 1 : 0];
    }
    return 1;
  }

  Evaluation finish(ProcessGroup& processes) override {
    sum_rows(images_, processes);
    sum_rows(pixels_, processes);
    std::map<double, std::array<double, 2>> by_score;
    std::vector<double> good;
    for (const auto& [score, is_defective] : images_) {
      ++by_score[score][is_defective > 0 ? 1 : 0];
      if (is_defective == 0) good.push_back(score);
    }
    std::vector<std::array<double, 2>> counts(by_score.size());
    std::ranges::transform(by_score, counts.begin(), [](const auto& entry) { return entry.second; });
    Evaluation scores{.other_metrics = {{"image_auroc", auroc(counts)}, {"pixel_auroc", auroc(pixels_)}}};
    const std::optional<double> fitting = threshold_for(good);
    if (fitting) scores.calibration = encode(*fitting);
    add_verdicts(kept_threshold(spec_).value_or(fitting.value_or(NAN)), scores);
    return scores;
  }

 private:
  void add_verdicts(double threshold, Evaluation& scores) const {
    std::array<std::vector<double>, 2> are_right;
    std::vector<double> margins;
    std::vector<Guess> guesses;
    for (const auto& [score, is_defective] : images_) {
      guesses.push_back({score, 0, is_defective});
      const double above = score - (std::isnan(threshold) ? 0 : threshold);
      margins.push_back(is_defective > 0 ? above : -above);
      if (!std::isnan(threshold)) are_right[is_defective > 0 ? 1 : 0].push_back((above > 0) == (is_defective > 0));
    }
    scores.set_metric("specificity", mean_of(are_right[0]));
    scores.set_metric("recall", mean_of(are_right[1]));
    add_curves(std::move(guesses),
               {static_cast<double>(std::ranges::count(images_, 1, [](const auto& row) { return row[1]; }))}, threshold,
               scores);
    pick_cases(margins, scores);
    scores.case_title = "anomaly score";
    for (auto* cases : {&scores.worst, &scores.typical}) {
      for (Case& each : *cases) each.score = images_[to_size(each.index)][0];
    }
  }

  const OutputSpec& spec_;
  /// Each image's score, and whether it shows a defect.
  std::vector<std::array<double, 2>> images_;
  /// A histogram of the scores of good and of defective pixels.
  std::vector<std::array<double, 2>> pixels_;
};

class FindAnomalies : public Task {
 public:
  explicit FindAnomalies(const OutputSpec& model) : Task(model), threshold_(kept_threshold(model)) {
    if (spec.output.rank() == 3 && spec.output[0] == 1) return;
    fail(R"(the task "anomaly" needs one map of scores, as a memory_bank gives, but the model gives {})",
         spec.output.str());
  }

  void encode(const Example& example, const BatchItem& item) const override {
    if (item.trains && example.get<Anomaly>("anomaly").is_anomalous())
      fail(R"(is marked as defective, but the task "anomaly" takes all that it trains on for good)");
  }

  Tensor loss(const Loss& /*configured*/, const NamedTensors& outputs, const NamedTensors& /*batch*/) const override {
    return mean(outputs.begin()->second);
  }

  void decode(const Tile& tile, Example& prediction) const override {
    prediction.set("anomaly", Anomaly{image_score(tile), threshold_, heat_map(tile)});
  }

  std::unique_ptr<Meter> meter(const Dataset& data) const override {
    return std::make_unique<AnomalyMeter>(spec, data.size());
  }

 private:
  std::optional<double> threshold_;
};

}  // namespace

TaskType anomaly_task() {
  return task_type<FindAnomalies>({.name = "anomaly",
                                   .fields = {field<Anomaly>("anomaly")},
                                   .sizing = Sizing::Letterbox,
                                   .metrics = {{"image_auroc", "image AUROC", true},
                                               {"pixel_auroc", "pixel AUROC", true},
                                               {"recall", "defects flagged", true},
                                               {"specificity", "good images passed", true}},
                                   .learns_weights = false});
}

}  // namespace tarn
