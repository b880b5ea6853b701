#include "tensor/host_memory.hpp"

#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>

namespace tarn {

size_t host_memory_limit() {
  static const size_t limit = [] {
    auto bytes = static_cast<size_t>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
    if (size_t allowed = 0; std::ifstream("/sys/fs/cgroup/memory.max") >> allowed) bytes = std::min(bytes, allowed);
    if (rlimit space{}; getrlimit(RLIMIT_AS, &space) == 0) bytes = std::min<size_t>(bytes, space.rlim_cur);
    return bytes;
  }();
  return limit;
}

}  // namespace tarn
