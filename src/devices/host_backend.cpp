#include "devices/host_backend.hpp"

#include <atomic>
#include <cstdlib>
#include <cstring>

#include "system/memory.hpp"
#include "tensor/fail.hpp"

namespace tarn {

namespace {

/// Linux grants more memory than it has, and kills the process that touches it. So Tarn keeps its own account.
std::atomic<size_t> bytes_in_use{0};

}  // namespace

void* HostBackend::allocate(size_t bytes) {
  void* const memory = bytes_in_use + bytes <= host_memory_limit() ? allocate_block(bytes, kAlignment) : nullptr;
  if (memory == nullptr) {
    fail("out of memory: {} MiB are needed beside the {} in use, and the machine has {}. Use a smaller batch or model.",
         bytes >> 20, bytes_in_use >> 20, host_memory_limit() >> 20);
  }
  bytes_in_use += size_of_block(memory);
  return memory;
}

void HostBackend::release(void* base) noexcept {
  bytes_in_use -= size_of_block(base);
  free_block(base);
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
