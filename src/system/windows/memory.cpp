#include "system/memory.hpp"

#include <malloc.h>

#include <algorithm>
#include <cstdlib>

#include "system/windows/api.hpp"

namespace tarn {
namespace {

/// Each block has the start of its allocation just before it.
void*& start_of(void* block) { return static_cast<void**>(block)[-1]; }

}  // namespace

size_t host_memory_limit() {
  static const size_t limit = [] {
    MEMORYSTATUSEX machine{};
    machine.dwLength = sizeof machine;
    GlobalMemoryStatusEx(&machine);
    JOBOBJECT_EXTENDED_LIMIT_INFORMATION job{};
    QueryInformationJobObject(nullptr, JobObjectExtendedLimitInformation, &job, sizeof job, nullptr);
    const DWORD limits = job.BasicLimitInformation.LimitFlags;
    return std::min<size_t>({machine.ullTotalPhys,
                             (limits & JOB_OBJECT_LIMIT_JOB_MEMORY) != 0 ? job.JobMemoryLimit : SIZE_MAX,
                             (limits & JOB_OBJECT_LIMIT_PROCESS_MEMORY) != 0 ? job.ProcessMemoryLimit : SIZE_MAX});
  }();
  return limit;
}

// Large pages need a privilege that few users have.
void* allocate_block(size_t bytes, size_t alignment) {
  size_t room = bytes + alignment;
  void* const start = std::malloc(room + sizeof(void*));
  if (start == nullptr) return nullptr;
  void* block = static_cast<void**>(start) + 1;
  start_of(std::align(alignment, bytes, block, room)) = start;
  return block;
}

size_t size_of_block(void* block) { return block != nullptr ? _msize(start_of(block)) : 0; }

void free_block(void* block) {
  if (block != nullptr) std::free(start_of(block));
}

}  // namespace tarn
