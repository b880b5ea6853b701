#pragma once

#include "tarn/data.hpp"

namespace tarn {

enum class Split : uint8_t { Train, Test };

/// Reads one split's images and labels from a folder of IDX files. Returns null if the folder has no test files.
std::shared_ptr<Dataset> read_idx_split(const std::filesystem::path& folder, Split split);

}  // namespace tarn
