#include "tasks/detect/detect.hpp"

#include <map>
#include <set>

#include "data/images/boxes.hpp"
#include "tasks/scoring.hpp"

namespace tarn {
namespace {

/// Of one class in one image, as in COCO. A crowded image may have twice as many as it has objects.
constexpr int kUsuallyCounted = 100;

/// A box that an annotation repeats is one object.
std::vector<Box> without_repeats(std::span<const Box> boxes) {
  std::set<std::tuple<int64_t, double, double, double, double>> seen;
  std::vector<Box> distinct;
  std::ranges::copy_if(boxes, std::back_inserter(distinct), [&](const Box& box) {
    return seen.emplace(box.label, box.left, box.top, box.right, box.bottom).second;
  });
  return distinct;
}

bool has_bit(double bits, int bit) { return (static_cast<int>(bits) >> bit & 1) != 0; }

/// The mean over 101 levels of recall of the best precision from there on.
double interpolated_precision(const std::vector<std::array<double, 4>>& found, double wanted, int overlap) {
  std::vector<std::pair<double, double>> recall_and_precision;
  double right = 0;
  double counted = 0;
  for (const auto& [label, score, hits, ignored] : found) {
    if (has_bit(ignored, overlap)) continue;
    ++counted;
    if (!has_bit(hits, overlap)) continue;
    ++right;
    recall_and_precision.emplace_back(right / wanted, right / counted);
  }
  double sum = 0;
  double best = 0;
  for (int level = 100; level >= 0; --level) {
    for (; !recall_and_precision.empty() && recall_and_precision.back().first >= level * 0.01;
         recall_and_precision.pop_back())
      best = std::max(best, recall_and_precision.back().second);
    sum += best;
  }
  return sum / 101;
}

}  // namespace

void BoxPrecision::add(std::span<const Box> found, std::span<const Box> annotated) {
  const std::vector<Box> wanted = without_repeats(annotated);
  std::map<int64_t, int> objects;
  for (const Box& box : wanted) {
    ++objects[box.label];
    if (!box.is_crowd && !box.is_difficult) ++wanted_[to_size(box.label)];
  }
  std::vector<int> taken(wanted.size());
  std::map<int64_t, int> counts;
  for (const Box& box : found) {
    if (++counts[box.label] > std::max(kUsuallyCounted, 2 * objects[box.label])) continue;
    double in_ignored = 0;
    std::vector<std::pair<double, size_t>> candidates;
    for (size_t i = 0; i < wanted.size(); ++i) {
      if (wanted[i].label != box.label) continue;
      const double overlap = iou(box, wanted[i]);
      if (wanted[i].is_crowd || wanted[i].is_difficult) {
        in_ignored = std::max(in_ignored, wanted[i].is_crowd ? shared_area(box, wanted[i]) / box.area() : overlap);
      } else if (overlap >= 0.5) {
        candidates.emplace_back(overlap, i);
      }
    }
    std::ranges::sort(candidates, std::greater());
    int hits = 0;
    int ignored = 0;
    for (int level = 0; level < kOverlaps; ++level) {
      const double least = 0.5 + 0.05 * level;
      const auto best =
          std::ranges::find_if(candidates, [&](const auto& other) { return !has_bit(taken[other.second], level); });
      if (best != candidates.end() && best->first >= least) {
        taken[best->second] |= 1 << level;
        hits |= 1 << level;
      } else if (in_ignored >= least) {
        ignored |= 1 << level;
      }
    }
    found_.push_back(
        {static_cast<double>(box.label), box.score, static_cast<double>(hits), static_cast<double>(ignored)});
  }
}

void BoxPrecision::merge(ProcessGroup& processes) {
  found_ = gather_rows(found_, processes);
  processes.sum(wanted_);
}

Setting BoxPrecision::add_curves(double threshold, Evaluation& scores) const {
  std::vector<Guess> guesses;
  for (const auto& [label, score, hits, ignored] : found_) {
    if (!has_bit(ignored, 0)) guesses.push_back({score, label, has_bit(hits, 0) ? 1.0 : 0.0});
  }
  return tarn::add_curves(std::move(guesses), wanted_, threshold, scores);
}

std::vector<double> BoxPrecision::each_class(int overlaps) const {
  std::vector<std::vector<std::array<double, 4>>> by_class(wanted_.size());
  for (const auto& box : found_) by_class[static_cast<size_t>(box[0])].push_back(box);
  std::vector<double> figures(wanted_.size(), NAN);
  for (size_t label = 0; label < wanted_.size(); ++label) {
    if (wanted_[label] == 0) continue;
    std::ranges::stable_sort(by_class[label], std::greater(), [](const auto& box) { return box[1]; });
    double sum = 0;
    for (int overlap = 0; overlap < overlaps; ++overlap)
      sum += interpolated_precision(by_class[label], wanted_[label], overlap);
    figures[label] = sum / overlaps;
  }
  return figures;
}

}  // namespace tarn
