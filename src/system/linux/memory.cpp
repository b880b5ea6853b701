#include "system/memory.hpp"

#include <malloc.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <cstdlib>

#include "system/linux/cgroups.hpp"

namespace tarn {

size_t host_memory_limit() {
  static const size_t limit = [] {
    const int64_t physical = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
    auto bytes = static_cast<size_t>(std::min(physical, cgroup_limits().memory_bytes));
    for (const auto resource : {RLIMIT_AS, RLIMIT_DATA}) {
      if (rlimit space{}; getrlimit(resource, &space) == 0) bytes = std::min<size_t>(bytes, space.rlim_cur);
    }
    return bytes;
  }();
  return limit;
}

void* allocate_block(size_t bytes, size_t alignment) {
  constexpr size_t kHugePage = 2 << 20;
  void* memory = nullptr;
  if (posix_memalign(&memory, alignment, std::max<size_t>(bytes, 1)) != 0) return nullptr;
  if (bytes >= 2 * kHugePage) {
    // Huge pages spare a step that sweeps over megabytes most of its TLB misses.
    const size_t lead = kHugePage - reinterpret_cast<uintptr_t>(memory) % kHugePage;
    madvise(static_cast<std::byte*>(memory) + lead, (bytes - lead) / kHugePage * kHugePage, MADV_HUGEPAGE);
  }
  return memory;
}

size_t size_of_block(void* block) { return malloc_usable_size(block); }

void free_block(void* block) { std::free(block); }

}  // namespace tarn
