#pragma once

#include <filesystem>
#include <memory>

#include "system/file.hpp"

/// How processes share a folder of data caches.
namespace tarn {

/// Waits for the right to build the cache at `path`. On failure it is null, and `errno` has the cause.
std::unique_ptr<OpenFile> lock_for_building(const std::filesystem::path& path);

/// Removes the locks that nobody holds, and the drafts of builders that were killed.
void remove_build_leftovers(const std::filesystem::path& folder);

}  // namespace tarn
