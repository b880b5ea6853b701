#pragma once

#include "tarn/data.hpp"

/// Holding samples out, for data that has no test split of its own.
namespace tarn {

struct Holdout {
  /// The share of each class.
  double validation = 0.1;
  int64_t seed = 0;
  bool by_position = false;
  /// As `data.trained_on`. These samples, and their near copies, stay in training.
  std::string trained_on{};
  /// 0 if their number is not known.
  int64_t classes = 0;
};

struct SplitData {
  std::shared_ptr<const Dataset> train;
  /// Null if no sample can be held out.
  std::shared_ptr<const Dataset> held_out;
  /// The value of `data.split_hash`, by which the same split is recognised later.
  std::string hash{};
  /// How many samples are near copies of an earlier one.
  int64_t copies = 0;
};

/// Both parts keep their order.
SplitData split_dataset(const std::shared_ptr<const Dataset>& all, const Holdout& options);

/// The samples that are neither among `trained_on` nor near copies of those. Null if there are none.
std::shared_ptr<const Dataset> untrained_samples(std::shared_ptr<const Dataset> all, const std::string& trained_on);

}  // namespace tarn
