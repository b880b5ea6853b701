#include "devices/host_backend.hpp"

#include <malloc.h>
#include <sys/mman.h>

#include <atomic>
#include <cstdlib>
#include <cstring>

#include "tensor/fail.hpp"
#include "tensor/host_memory.hpp"

namespace tarn {

namespace {

/// Linux grants more memory than it has, and kills the process that touches it. So Tarn keeps its own account.
std::atomic<size_t> bytes_in_use{0};

}  // namespace

void* HostBackend::allocate(size_t bytes) {
  constexpr size_t kHugePage = 2 << 20;
  void* memory = nullptr;
  if (bytes_in_use + bytes > host_memory_limit() ||
      posix_memalign(&memory, kAlignment, std::max<size_t>(bytes, 1)) != 0) {
    fail("out of memory: {} MiB are needed beside the {} in use, and the machine has {}. Use a smaller batch or model.",
         bytes >> 20, bytes_in_use >> 20, host_memory_limit() >> 20);
  }
  bytes_in_use += malloc_usable_size(memory);
  if (bytes >= 2 * kHugePage) {
    // Only advice. Huge pages spare a step that sweeps over megabytes most of its TLB misses.
    const size_t lead = kHugePage - reinterpret_cast<uintptr_t>(memory) % kHugePage;
    madvise(static_cast<std::byte*>(memory) + lead, (bytes - lead) / kHugePage * kHugePage, MADV_HUGEPAGE);
  }
  return memory;
}

void HostBackend::release(void* base) noexcept {
  bytes_in_use -= malloc_usable_size(base);
  std::free(base);
}

void HostBackend::upload(Address target, std::span<const std::byte> source) {
  std::memmove(target.pointer(), source.data(), source.size());
}

void HostBackend::download(std::span<std::byte> target, Address source) {
  std::memmove(target.data(), source.pointer(), target.size());
}

void HostBackend::copy(Address target, Address source, size_t bytes) {
  std::memmove(target.pointer(), source.pointer(), bytes);
}

}  // namespace tarn
