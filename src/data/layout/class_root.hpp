#pragma once

#include "data/readers.hpp"

namespace tarn {

/// The folder that holds the class folders of the wanted part; nothing if the test part is asked for and absent.
std::optional<std::filesystem::path> find_class_root(const ReadRequest& request);

std::vector<std::filesystem::path> subfolders(const std::filesystem::path& folder);

}  // namespace tarn
