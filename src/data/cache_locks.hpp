#pragma once

#include <filesystem>
#include <memory>

#include "data/mapped_file.hpp"

/// How processes share a folder of data caches. The system releases a lock however its process ends.
namespace tarn {

/// `kind` is as for `flock`. On failure, `errno` has the cause.
bool wait_for_lock(int file, int kind);

/// Whether another process took the file's name away since it was opened.
bool was_removed(const Descriptor& file);

/// Waits for the right to build the cache at `path`. On failure it is null, and `errno` has the cause.
std::unique_ptr<Descriptor> lock_for_building(const std::filesystem::path& path);

/// Removes the locks that nobody holds, and the drafts of builders that were killed.
void remove_build_leftovers(const std::filesystem::path& folder);

}  // namespace tarn
