#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "tarn/device.hpp"
#include "tarn/options.hpp"

namespace tarn {

/// The `[device]` table. A backend ignores the options of the others.
struct DeviceOptions {
  std::string backend = "cpu";
  std::string kernels = "auto";
  bool fusion = true;
  int64_t threads = 0;
  std::string isa = "auto";
  /// By default 0; under `mpirun`, the processes on a host take its devices in turn.
  std::optional<int64_t> index{};
  int64_t platform = 0;
  std::string tiles = "auto";
  bool tf32 = false;
  bool search = false;
  std::string precision = "float32";

  void declare(Schema& schema);
};

/// Opens a device. Throws if it is absent; no other device is used in its place.
Device open_device(const DeviceOptions& options = {});
/// Opens the device that the `[device]` table of a configuration names.
Device open_device(const Setting& config);
/// Opens the device that a configuration file names.
Device open_device(const std::filesystem::path& file);

/// A device on this machine, or the reason why a backend has none.
struct FoundDevice {
  DeviceOptions options;
  std::string description;
  /// Empty if the device is there.
  std::string problem;
};

/// Looks for the devices of one backend, or of all.
std::vector<FoundDevice> find_devices(const std::string& backend = {});

/// What a device can do at best.
struct Peak {
  /// In a pure multiply-add loop, per second; 0 on a device that has no such loop.
  double flops = 0;
  /// Read plus written per second, in a pass over tensors that are larger than the caches.
  double bytes = 0;
};

/// Measures for a fraction of a second.
Peak measure_peak(const Device& device);

/// The outcome of one case of `check_device`.
struct CheckResult {
  std::string name;
  /// Empty if the device agrees with the reference.
  std::string fault;
};

/// Runs the table of operation cases whose names contain `filter` on `device`, and compares with the reference.
std::vector<CheckResult> check_device(const Device& device, const std::string& filter = {});

}  // namespace tarn
