#include "tarn/device.hpp"

#include <algorithm>

#include "tensor/device_memory.hpp"
#include "tensor/fail.hpp"

namespace tarn {

DeviceMemory& Device::memory() const {
  if (!memory_) fail("the device handle is empty. Get one from open_device().");
  return *memory_;
}

std::string Device::description() const { return memory().description(); }

void Device::synchronize() const { memory().synchronize(); }

std::shared_ptr<Storage> allocate_storage(const Device& device, size_t bytes) {
  auto storage = std::make_shared<Storage>();
  storage->device = device;
  storage->base = device.memory().allocate(std::max<size_t>(bytes, 1));
  storage->owner = &device.memory();
  return storage;
}

}  // namespace tarn
