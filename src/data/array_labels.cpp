#include "data/array_labels.hpp"

#include <algorithm>
#include <cmath>

#include "config/text.hpp"
#include "tensor/fail.hpp"
#include "tensor/numbers.hpp"

namespace tarn {
namespace {

/// The first row with a floating-point number for which `is_bad` holds.
template <class Predicate>
std::optional<int64_t> find_row(const ArrayView& array, Predicate is_bad) {
  if (!array.type().is_floating()) return std::nullopt;
  std::vector<float> values(to_size(array.row_shape().elements()));
  for (int64_t row = 0; row < array.rows(); ++row) {
    array.read(row, values);
    if (std::ranges::count_if(values, is_bad) > 0) return row;
  }
  return std::nullopt;
}

/// The place of the 1 in each row, up to the first row that is not one-hot.
std::vector<int32_t> hot_positions(const ArrayView& labels) {
  std::vector<float> values(to_size(labels.row_shape().elements()));
  std::vector<int32_t> positions;
  for (int64_t row = 0; row < labels.rows(); ++row) {
    labels.read(row, values);
    const auto hot = std::ranges::find(values, 1.0F);
    if (hot == values.end() || std::ranges::count(values, 0.0F) != std::ssize(values) - 1) break;
    positions.push_back(static_cast<int32_t>(hot - values.begin()));
  }
  return positions;
}

/// The classes that rows of several numbers stand for; nothing if they are targets.
std::optional<ArrayView> one_hot_classes(const NamedArray& labels, const ReadRequest& request) {
  const std::optional<bool> regression = request.options.regression;
  if (regression.value_or(request.hints.loss != TargetHints::Loss::CrossEntropy)) return std::nullopt;
  const std::vector<int32_t> positions = hot_positions(labels.view);
  if (positions.empty() && !regression) return std::nullopt;
  if (std::ssize(positions) < labels.view.rows()) {
    fail("{}: the label of sample {} is not one-hot, a single 1 among zeros. For targets, set data.regression = true.",
         labels.place(), positions.size());
  }
  request.notes.push_back(labels.place() + ": the rows are one-hot, so the place of each 1 is the label");
  return ArrayView(Array({std::ssize(positions)}, positions));
}

bool holds_targets(const NamedArray& labels, const ReadRequest& request) {
  using enum TargetHints::Loss;
  const ArrayView& view = labels.view;
  const auto fraction = find_row(view, [](float value) { return value != std::floor(value); });
  // No probability is -1 or 2.
  const bool takes_classes =
      request.hints.loss == CrossEntropy ||
      (request.hints.loss == Bce && find_row(view, [](float value) { return value < 0 || value > 1; }));
  const bool regression = request.options.regression.value_or(fraction || request.hints.wants_one_number() ||
                                                              (view.type().is_floating() && !takes_classes));
  if (fraction && !regression) fail("{}: the label of sample {} is not a whole number", labels.place(), *fraction);
  return regression;
}

}  // namespace

void check_finite(const NamedArray& array) {
  if (const auto row = find_row(array.view, [](float value) { return !std::isfinite(value); })) {
    fail("{}: sample {} holds NaN or infinity", array.place(), *row);
  }
}

RawDataset label_samples(const ArrayView& samples, const NamedArray& labels, const ReadRequest& request) {
  const ArrayView& view = labels.view;
  check_finite(labels);
  if (view.type().is_text()) {
    if (request.options.regression == true) fail("{}: holds text, but data.regression is true", labels.place());
    RawDataset stored = pair_arrays(samples, view, false, labels.place());
    name_labels(stored, [&](int64_t row) {
      std::string name(trimmed(view.text_of(row)));
      if (!is_valid_name(name)) fail("{}: the label of sample {} is empty or not in UTF-8", labels.place(), row);
      return name;
    });
    return stored;
  }
  if (view.row_shape().elements() == 1) {
    return pair_arrays(samples, view, holds_targets(labels, request), labels.place());
  }
  const std::optional<ArrayView> classes = one_hot_classes(labels, request);
  return pair_arrays(samples, classes.value_or(view), !classes, labels.place());
}

}  // namespace tarn
