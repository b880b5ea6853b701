#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "tarn/array.hpp"
#include "tarn/device.hpp"
#include "tensor/scoped_value.hpp"

namespace tarn {

class Tensor;
struct Parameter;

/// A place in a device's memory: an allocation (a pointer, or a handle such as `cl_mem`) and a byte offset.
struct Address {
  void* base = nullptr;
  size_t offset = 0;

  /// The place as a pointer, on devices whose allocations are pointers.
  template <class T = std::byte>
  T* pointer() const {
    return reinterpret_cast<T*>(static_cast<std::byte*>(base) + offset);
  }
  Address operator+(size_t bytes) const { return {base, offset + bytes}; }
  bool operator==(const Address&) const = default;
};

/// The part of a backend that tensors need. All calls take effect in order with the device's kernels.
class DeviceMemory {
 public:
  virtual ~DeviceMemory() = default;

  virtual std::string description() const = 0;

  /// Throws an Error if the device is out of memory.
  virtual void* allocate(size_t bytes) = 0;
  virtual void release(void* base) noexcept = 0;

  /// `source` may be reused as soon as this returns.
  virtual void upload(Address target, std::span<const std::byte> source) = 0;
  /// Waits for the values.
  virtual void download(std::span<std::byte> target, Address source) = 0;
  /// The two ranges do not overlap.
  virtual void copy(Address target, Address source, size_t bytes) = 0;
  virtual void synchronize() = 0;

  /// The type in which the device keeps elements of `dtype`.
  virtual DType stored_type(DType dtype) const { return dtype; }
  /// Whether kernels can work on the caller's own memory.
  virtual bool shares_host_memory() const { return false; }
  /// False for a device that only counts bytes, for which initial values need not be computed.
  virtual bool holds_values() const { return true; }

  /// How many models have been built here without a seed. Each gets another.
  std::atomic<uint64_t> unseeded_models = 0;
};

/// What a Tensor points to: an allocation, the caller's memory, or a value of a recording.
struct Storage {
  class Watcher {
   public:
    virtual ~Watcher() = default;
    /// Returns whether it has seen enough.
    virtual bool before_write(const Tensor& written, bool is_recorded) = 0;
  };

  Storage() = default;
  Storage(const Storage&) = delete;
  Storage& operator=(const Storage&) = delete;
  ~Storage() {
    if (owner != nullptr) owner->release(base);
  }

  void watch(std::weak_ptr<Watcher> watcher) const;
  /// Every write, run or recorded, calls this first with the view that it writes.
  void begin_write(const Tensor& written, bool is_recorded = false) const;

  Device device;
  void* base = nullptr;
  /// Null unless `base` was allocated for this storage.
  DeviceMemory* owner = nullptr;
  /// For a symbolic tensor, the recording's number (from 1) and the value's index in its graph.
  uint64_t recording = 0;
  size_t value = 0;
  /// Set for a layer's parameters, which change rarely outside training. Plans may keep what they derive from one
  /// until its count of writes moves on.
  mutable Parameter* parameter = nullptr;
  mutable uint64_t writes = 0;
  /// Storages are numbered in the order that they are made.
  uint64_t number = ++count;
  static std::atomic<uint64_t> count;

 private:
  mutable std::mutex watchers_mutex_;
  mutable std::vector<std::weak_ptr<Watcher>> watchers_;
};

/// While one that is closed lives, this thread cannot read or write the tensors that were made before it. That would
/// happen once, when a step is recorded, and not in its runs.
struct HostFence : ScopedValue<uint64_t> {
  explicit HostFence(bool is_closed);
};

/// Whether two real tensors share memory.
bool overlap(const Tensor& a, const Tensor& b);

/// A new allocation on `device`.
std::shared_ptr<Storage> allocate_storage(const Device& device, size_t bytes);

}  // namespace tarn
