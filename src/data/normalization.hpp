#pragma once

#include "tarn/data.hpp"

namespace tarn {

/// The mean and deviation of `samples` of the samples, spread over the whole data set.
Normalization measure_normalization(const Dataset& dataset, int64_t samples);

}  // namespace tarn
