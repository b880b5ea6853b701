#include "tasks/cells.hpp"

#include <algorithm>
#include <cmath>

#include "data/images/pixels.hpp"
#include "tensor/fail.hpp"
#include "tensor/numbers.hpp"

namespace tarn {

void check_cell_targets(const Head& head, const Dataset& data, int64_t channels) {
  const int64_t cells = head.output.sample().elements();
  if (data.target_size() == channels * cells) return;
  const ImagePair pair = data.pair(0);
  if (pair.input == nullptr) {
    fail("the data has {} targets per sample, but the model's output {} needs {} for each of its {} cells",
         data.target_size(), head.output.str(), channels, cells);
  }
  fail(
      "the model turns a crop of {} into {}, but {} is {} and its target {} with {} channel{}. The model must keep the "
      "size, or enlarge it as the targets do: pad its convolutions, and choose a model.input that its strides divide.",
      head.input.str(), head.output.str(), data.place_of(0), size_text(pair.input->sides()),
      size_text(pair.target->sides()), pair.target->channels, pair.target->channels == 1 ? "" : "s");
}

Sides target_sides(const Row& row, bool has_channels) {
  const Shape& shape = row.batch.at("target").shape();
  return sides_of(has_channels ? shape.sample() : shape);
}

void pick_cases(const std::vector<double>& scores, Evaluation& evaluation) {
  constexpr size_t kEach = 3;
  std::vector<Case> cases;
  for (size_t index = 0; index < scores.size(); ++index) {
    if (!std::isnan(scores[index])) cases.push_back({static_cast<int64_t>(index), scores[index]});
  }
  std::ranges::stable_sort(cases, {}, &Case::score);
  const size_t worst = std::min(kEach, ceil_div<size_t>(cases.size(), 2));
  const size_t first = std::max(worst, (cases.size() - std::min(kEach, cases.size())) / 2);
  const auto some = [&](size_t start, size_t count) {
    return std::vector(cases.data() + start, cases.data() + std::min(start + count, cases.size()));
  };
  evaluation.worst = some(0, worst);
  evaluation.typical = some(first, kEach);
}

double mean_of(const std::vector<double>& values) {
  double sum = 0;
  double count = 0;
  for (const double value : values) {
    if (std::isnan(value)) continue;
    sum += value;
    ++count;
  }
  return count > 0 ? sum / count : NAN;
}

}  // namespace tarn
