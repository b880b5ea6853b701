#pragma once

#include "data/readers.hpp"

namespace tarn {

/// Joins samples with their labels, which may be numbers, text, one-hot rows or targets for regression.
RawDataset label_samples(const ArrayView& samples, const NamedArray& labels, const ReadRequest& request);

/// Throws if an array holds NaN or infinity.
void check_finite(const NamedArray& array);

}  // namespace tarn
