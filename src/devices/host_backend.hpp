#pragma once

#include "graph/backend.hpp"

namespace tarn {

/// The memory calls of a backend that computes in host memory.
class HostBackend : public Backend {
 public:
  /// Allocations start on a cache line.
  static constexpr size_t kAlignment = 64;

  void* allocate(size_t bytes) override;
  void release(void* base) noexcept override;
  void upload(Address target, std::span<const std::byte> source) override;
  void download(std::span<std::byte> target, Address source) override;
  void copy(Address target, Address source, size_t bytes) override;
  void synchronize() override {}
};

}  // namespace tarn
