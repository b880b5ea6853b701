#include "tasks/scoring.hpp"

#include "data/images/pixels.hpp"
#include "tensor/fail.hpp"

namespace tarn {

void add_classes(const OutputSpec& spec, std::span<const int32_t> labels, const BatchItem& item) {
  if (spec.takes_classes()) {
    std::ranges::copy(labels, item.add<int32_t>("target", item.output.sample()).begin());
    return;
  }
  const std::span<float> target = item.add("target", item.output);
  for (size_t position = 0; position < labels.size(); ++position) {
    const int64_t hot = labels[position] - (classes_of(spec) - spec.output[0]);
    if (hot >= 0) target[to_size(hot) * labels.size() + position] = 1;
  }
}

void add_values(const OutputSpec& spec, const Tile& tile, Example& prediction) {
  prediction.set(spec.gives_probabilities ? "probabilities" : "values",
                 Array({tile.output().shape().elements()}, spec.activated(tile.output().values<float>())));
}

void check_covers_output(const OutputSpec& spec, const Image& target, int64_t channels, const BatchItem& item) {
  if (target.size() == spatial_size(item.output) && target.channels == channels) return;
  fail(
      "the model turns a crop of {} into {}, but its target is {} with {} channel{}. The model must keep the size, or "
      "enlarge it as the targets do: pad its convolutions, and choose a model.input that its strides divide.",
      spec.input.str(), spec.output.str(), size_text(target.size()), target.channels, target.channels == 1 ? "" : "s");
}

void pick_cases(const std::vector<double>& scores, Evaluation& evaluation, bool more_is_better) {
  constexpr size_t kEach = 3;
  std::vector<Case> cases;
  for (size_t index = 0; index < scores.size(); ++index) {
    if (!std::isnan(scores[index])) cases.push_back({static_cast<int64_t>(index), scores[index]});
  }
  std::ranges::stable_sort(cases, {}, [&](const Case& each) { return more_is_better ? each.score : -each.score; });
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
