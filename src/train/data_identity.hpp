#pragma once

#include "tarn/data.hpp"

namespace tarn {

/// Tells data sets apart by their sizes, training labels and normalisation, without reading their samples.
Setting outline_of(const Data& data);

/// Hashes of all that the outline leaves out: the samples, the targets and the test labels.
Setting content_hashes(const Data& data);

}  // namespace tarn
