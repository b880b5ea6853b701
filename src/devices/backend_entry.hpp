#pragma once

#include <memory>
#include <vector>

#include "graph/backend.hpp"
#include "tarn/devices.hpp"

namespace tarn {

/// What each backend provides. Both functions throw an Error that says why there is no such device.
///
/// A backend that is loaded on first use is a module `libtarn_NAME.so` beside the library, which exports
/// `extern "C" const tarn::BackendEntry tarn_backend_entry`.
struct BackendEntry {
  std::unique_ptr<Backend> (*open)(const DeviceOptions& options);
  std::vector<FoundDevice> (*find)();
};

extern const BackendEntry kCpuEntry;
extern const BackendEntry kReferenceEntry;

}  // namespace tarn
