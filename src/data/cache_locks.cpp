#include "data/cache_locks.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <cerrno>

#include "config/files.hpp"

namespace tarn {

bool wait_for_lock(int file, int kind) {
  while (flock(file, kind) != 0) {
    if (errno != EINTR) return false;
  }
  return true;
}

bool was_removed(const Descriptor& file) {
  struct stat status {};
  return fstat(file.get(), &status) != 0 || status.st_nlink == 0;
}

std::unique_ptr<Descriptor> lock_for_building(const std::filesystem::path& path) {
  while (true) {
    auto lock =
        std::make_unique<Descriptor>(open((path.string() + ".lock").c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666));
    if (lock->get() < 0 || !wait_for_lock(lock->get(), LOCK_EX)) return nullptr;
    if (!was_removed(*lock)) return lock;
  }
}

void remove_build_leftovers(const std::filesystem::path& folder) {
  std::error_code ignored;
  for (std::filesystem::directory_iterator entry(folder, ignored); entry != end(entry); entry.increment(ignored)) {
    if (!has_cache_name(entry->path(), ".cache.lock")) continue;
    const Descriptor lock(open(entry->path().c_str(), O_RDWR | O_CLOEXEC));
    if (lock.get() < 0 || flock(lock.get(), LOCK_EX | LOCK_NB) != 0 || was_removed(lock)) continue;
    std::filesystem::remove(std::filesystem::path(entry->path()).replace_extension(".partial"), ignored);
    std::filesystem::remove(entry->path(), ignored);
  }
}

}  // namespace tarn
