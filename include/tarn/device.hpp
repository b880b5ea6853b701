#pragma once

#include <memory>
#include <string>
#include <utility>

namespace tarn {

class DeviceMemory;

/// A handle to the place where tensors live and kernels run. `open_device` makes one; copies share it.
class Device {
 public:
  Device() = default;
  explicit Device(std::shared_ptr<DeviceMemory> memory) : memory_(std::move(memory)) {}

  /// The backend and the hardware, for example "cpu (2 threads, avx2)".
  std::string description() const;
  /// Waits until all work given to the device is done.
  void synchronize() const;

  /// The backend's side of the handle. Throws if the handle is empty.
  DeviceMemory& memory() const;

  explicit operator bool() const { return memory_ != nullptr; }
  bool operator==(const Device&) const = default;

 private:
  std::shared_ptr<DeviceMemory> memory_;
};

}  // namespace tarn
