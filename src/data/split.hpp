#pragma once

#include "tarn/data.hpp"

namespace tarn {

struct SplitData {
  std::shared_ptr<const Dataset> kept;
  /// Null if there are too few samples to hold any out.
  std::shared_ptr<const Dataset> held_out;
};

/// Holds out `share` of each class, chosen by `seed`. A class of two or more is in both parts, which keep their order.
SplitData split_dataset(std::shared_ptr<const Dataset> all, double share, uint64_t seed);

/// Tells data sets of one size apart, by a few samples that are spread over them.
std::string hash_some_samples(const Dataset& dataset);

}  // namespace tarn
