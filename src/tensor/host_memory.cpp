#include "tensor/host_memory.hpp"

#include <unistd.h>

#include <algorithm>
#include <fstream>

namespace tarn {

size_t host_memory_limit() {
  static const size_t limit = [] {
    const auto installed = static_cast<size_t>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
    size_t allowed = 0;
    return std::ifstream("/sys/fs/cgroup/memory.max") >> allowed ? std::min(installed, allowed) : installed;
  }();
  return limit;
}

}  // namespace tarn
