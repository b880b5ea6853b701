// Precision and recall at each threshold, and the choice of one.
#include "tasks/scoring.hpp"

namespace tarn {
namespace {

/// Some guesses, the most confident first.
class Ranking {
 public:
  explicit Ranking(double wanted) : wanted_(wanted) {}

  void add(const Guess& guess) {
    scores_.push_back(guess[0]);
    hits_.push_back(hits_.back() + guess[2]);
  }

  CurvePoint at(double threshold) const {
    const auto given = std::ranges::upper_bound(scores_, threshold, std::greater()) - scores_.begin();
    const double hits = hits_[to_size(given)];
    return {threshold, ratio_of(hits, static_cast<double>(given)), ratio_of(hits, wanted_)};
  }

  /// With a point wherever the curve has moved on a little.
  std::vector<CurvePoint> curve() const {
    constexpr double kStep = 0.01;
    std::vector<CurvePoint> points;
    for (size_t given = 1; given <= scores_.size(); ++given) {
      const bool is_last = given == scores_.size();
      if (!is_last && scores_[given] == scores_[given - 1]) continue;
      const CurvePoint next{scores_[given - 1], hits_[given] / static_cast<double>(given), hits_[given] / wanted_};
      if (points.empty() || is_last ||
          std::abs(next.precision - points.back().precision) + next.recall - points.back().recall >= kStep)
        points.push_back(next);
    }
    return points;
  }

 private:
  double wanted_;
  std::vector<double> scores_;
  /// Before each guess, and after the last.
  std::vector<double> hits_{0};
};

// F1 is flat around its peak, whose own place is mostly chance.
double middle_of_best(const Ranking& ranking) {
  constexpr double kAsGood = 0.98;
  std::vector<CurvePoint> points;
  for (int percent = 5; percent <= 95; ++percent) points.push_back(ranking.at(percent / 100.0));
  const double best = std::ranges::max(points, {}, &CurvePoint::f1).f1();
  std::erase_if(points, [&](const CurvePoint& point) { return point.f1() < kAsGood * best; });
  return best > 0 ? points[points.size() / 2].threshold : NAN;
}

}  // namespace

std::optional<double> kept_threshold(const OutputSpec& spec) {
  std::optional<double> threshold;
  if (spec.calibration) decode(spec.calibration, threshold);
  return spec.min_score ? spec.min_score : threshold;
}

Setting add_curves(std::vector<Guess> guesses, const std::vector<double>& wanted, double threshold,
                   Evaluation& scores) {
  constexpr double kFewestTelling = 5;
  constexpr int64_t kMostCurves = 16;
  const double total = std::reduce(wanted.begin(), wanted.end());
  if (total == 0) return {};
  std::erase_if(guesses, [](const Guess& guess) { return std::isnan(guess[0]); });
  std::ranges::sort(guesses, std::greater());
  Ranking all(total);
  std::map<int64_t, Ranking> each;
  for (int64_t label = 0; label < std::ssize(wanted); ++label) {
    if (wanted[to_size(label)] > 0) each.emplace(label, wanted[to_size(label)]);
  }
  if (each.size() < 2 || std::ssize(each) > kMostCurves) each.clear();
  for (const Guess& guess : guesses) {
    all.add(guess);
    if (const auto own = each.find(std::llround(guess[1])); own != each.end()) own->second.add(guess);
  }
  scores.curves = {{std::nullopt, all.curve()}};
  for (const auto& [label, ranking] : each) scores.curves.push_back({label, ranking.curve()});
  if (!std::isnan(threshold)) scores.decision = all.at(threshold);
  const double best = total < kFewestTelling ? NAN : middle_of_best(all);
  return std::isnan(best) ? Setting() : encode(best);
}

}  // namespace tarn
