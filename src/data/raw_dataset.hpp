#pragma once

#include <functional>

#include "data/array_view.hpp"
#include "data/units.hpp"
#include "tarn/data.hpp"

namespace tarn {

/// What every reader of a format gives: one split of a data set, before its labels are matched with classes.
struct RawDataset {
  ArrayView samples{};
  float scale = 1;
  /// A row for each sample: its label, or with `regression` its targets.
  ArrayView labels{};
  bool regression = false;
  float target_scale = 1;
  /// If there are any, a label is a position among these.
  std::vector<std::string> label_names{};
  /// The class names that the files list, if they do.
  std::vector<std::string> class_names{};
  std::function<std::string(int64_t)> place_of{};
  /// The names of a table's value columns.
  std::vector<std::string> columns{};
  int64_t skipped = 0;
  std::vector<std::string> notes{};
  /// For a table, how many of its value columns come before the label.
  std::optional<int64_t> label_position{};
  /// The array or table that the samples are from, if any. Unlike an image, it does not state their unit.
  std::string source_without_unit{};
  /// For samples that are files: the hash of each, and the units of the images.
  std::function<uint64_t(int64_t)> identity_of{};
  UnitSurvey units{};
  /// For each sample, what the column of `data.groups` says.
  std::vector<std::string> groups{};
};

/// Gives labels that have no names the ones that `name_of_row` returns.
void name_labels(RawDataset& raw, const std::function<std::string(int64_t)>& name_of_row);
/// The number of samples for each of the label names.
std::vector<int64_t> count_labels(const RawDataset& raw);

/// `classes` has the class for each of the label names.
std::shared_ptr<Dataset> as_dataset(RawDataset raw, std::vector<int64_t> classes = {});

/// Samples with a whole-number label each, or with targets if `regression` is set. `source` names the labels.
RawDataset pair_arrays(ArrayView samples, ArrayView labels, bool regression, std::string source);

/// Gives samples the shape of `options.shape` and the scale of `options.pixels`. Errors name `source`.
void shape_samples(RawDataset& raw, const Preprocessing& options, const std::string& source,
                   std::vector<std::string>& notes);

}  // namespace tarn
