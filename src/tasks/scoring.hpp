#pragma once

#include <algorithm>
#include <cmath>
#include <numeric>

#include "tarn/task.hpp"
#include "tensor/numbers.hpp"

/// What the built-in tasks share.
namespace tarn {

/// With a loss that takes no classes, a single output stands for two.
inline int64_t classes_of(const OutputSpec& spec) {
  return std::max<int64_t>(spec.output[0], spec.takes_classes() ? 1 : 2);
}

/// The likeliest class of a position whose outputs lie `stride` apart.
inline int64_t likeliest_class(const OutputSpec& spec, const float* outputs, int64_t stride) {
  if (spec.output[0] < classes_of(spec)) return *outputs > (spec.activation == Activation::None ? 0.5F : 0.0F) ? 1 : 0;
  int64_t best = spec.ignored == 0 && spec.output[0] > 1 ? 1 : 0;
  for (int64_t label = 1; label < spec.output[0]; ++label)
    best = label != spec.ignored && outputs[label * stride] > outputs[best * stride] ? label : best;
  return best;
}

/// Adds a class for each position as the "target" that the loss takes: as it is, or as a 1 among zeros.
void add_classes(const OutputSpec& spec, std::span<const int32_t> labels, const BatchItem& item);
/// Adds the output, activated, as "probabilities" or as "values".
void add_values(const OutputSpec& spec, const Tile& tile, Example& prediction);

/// Throws unless a target has the size of the item's output, and these channels.
void check_covers_output(const OutputSpec& spec, const Image& target, int64_t channels, const BatchItem& item);

/// Adds up each entry over all processes.
template <size_t Width>
void sum_rows(std::vector<std::array<double, Width>>& rows, ProcessGroup& processes) {
  if (!rows.empty()) processes.sum({rows.front().data(), Width * rows.size()});
}

/// The rows of all processes. Each fills its own part of a list, so a sum gathers them.
template <size_t Width>
std::vector<std::array<double, Width>> gather_rows(const std::vector<std::array<double, Width>>& own,
                                                   ProcessGroup& processes) {
  std::vector<double> counts(to_size(processes.size()));
  counts[to_size(processes.rank())] = static_cast<double>(own.size());
  processes.sum(counts);
  const auto rows_before = [&](int64_t rank) {
    return std::llround(std::reduce(counts.begin(), counts.begin() + rank));
  };
  std::vector<std::array<double, Width>> all(to_size(rows_before(processes.size())));
  std::ranges::copy(own, all.begin() + rows_before(processes.rank()));
  sum_rows(all, processes);
  return all;
}

/// NaN if the whole is zero.
inline double ratio_of(double part, double whole) { return whole > 0 ? part / whole : NAN; }

/// Of those that are not NaN.
double mean_of(const std::vector<double>& values);

/// A finding: its score, its class, and 1 if it is right.
using Guess = std::array<double, 3>;

/// `predict.min_score`, or else the threshold that training has chosen.
std::optional<double> kept_threshold(const OutputSpec& spec);
/// Adds the curves, and the decision at `threshold` unless that is NaN. `wanted` counts what there is to find of each
/// class. Returns the threshold between 0 and 1 with the best F1, unless there is too little to tell.
Setting add_curves(std::vector<Guess> guesses, const std::vector<double>& wanted, double threshold, Evaluation& scores);

struct SimilaritySum {
  double sum = 0;
  double windows = 0;
};

/// The structural similarity (SSIM) of Wang and others, for values from 0 to 1, in each window of 7x7 pixels that fits.
/// The samples are channels first, and their planes count apart.
SimilaritySum structural_similarity(std::span<const float> a, std::span<const float> b, const SpatialSize& sides);

/// Picks the worst and the typical cases by each sample's own score, in which NaN does not count.
void pick_cases(const std::vector<double>& scores, Evaluation& evaluation, bool more_is_better = true);

}  // namespace tarn
