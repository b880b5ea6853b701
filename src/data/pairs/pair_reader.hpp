#pragma once

#include "data/load.hpp"

namespace tarn {

/// For inputs with a mask each. Cells of the `ignored` value have no class.
std::unique_ptr<PartReader> mask_reader(DataOptions options, std::optional<int64_t> ignored);

/// For inputs with a clean image each, or for clean images alone, from which the inputs are made.
std::unique_ptr<PartReader> clean_image_reader(DataOptions options);

}  // namespace tarn
