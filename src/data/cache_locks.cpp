#include "data/cache_locks.hpp"

#include "config/files.hpp"

namespace tarn {

std::unique_ptr<OpenFile> lock_for_building(const std::filesystem::path& path) {
  while (true) {
    auto file = std::make_unique<OpenFile>(path.string() + ".lock", OpenFile::For::Create);
    if (!*file || !file->lock(Lock::Exclusive)) return nullptr;
    if (!file->was_removed()) return file;
  }
}

void remove_build_leftovers(const std::filesystem::path& folder) {
  std::error_code ignored;
  for (std::filesystem::directory_iterator entry(folder, ignored); entry != end(entry); entry.increment(ignored)) {
    if (!has_cache_name(entry->path(), ".cache.lock")) continue;
    const OpenFile file(entry->path(), OpenFile::For::Writing);
    if (!file.lock(Lock::ExclusiveIfFree) || file.was_removed()) continue;
    std::filesystem::remove(std::filesystem::path(entry->path()).replace_extension(".partial"), ignored);
    std::filesystem::remove(entry->path(), ignored);
  }
}

}  // namespace tarn
