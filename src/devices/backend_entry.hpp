#pragma once

#include <memory>
#include <vector>

#include "graph/backend.hpp"
#include "tarn/devices.hpp"

namespace tarn {

/// What each backend provides. Both functions throw an Error that says why there is no such device.
/// A backend that is a module gives it to `load_module`.
struct BackendEntry {
  std::unique_ptr<Backend> (*open)(const DeviceOptions& options);
  std::vector<FoundDevice> (*find)();
};

/// Which of a host's `devices` to open.
int64_t device_index(const DeviceOptions& options, int64_t devices);

extern const BackendEntry kCpuEntry;
extern const BackendEntry kReferenceEntry;

}  // namespace tarn
