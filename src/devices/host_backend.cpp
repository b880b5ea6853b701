#include "devices/host_backend.hpp"

#include <sys/mman.h>

#include <cstring>
#include <new>

#include "tensor/fail.hpp"

namespace tarn {

void* HostBackend::allocate(size_t bytes) {
  constexpr size_t kHugePage = 2 << 20;
  void* memory = ::operator new (bytes, std::align_val_t{kAlignment}, std::nothrow);
  if (memory == nullptr) fail("out of memory: {} MiB are not available. Use a smaller batch or model.", bytes >> 20);
  if (bytes >= 2 * kHugePage) {
    // Only advice. Huge pages spare a step that sweeps over megabytes most of its TLB misses.
    const size_t lead = kHugePage - reinterpret_cast<uintptr_t>(memory) % kHugePage;
    madvise(static_cast<std::byte*>(memory) + lead, (bytes - lead) / kHugePage * kHugePage, MADV_HUGEPAGE);
  }
  return memory;
}

void HostBackend::release(void* base) noexcept { ::operator delete (base, std::align_val_t{kAlignment}); }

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
