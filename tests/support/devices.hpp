#pragma once

#include "tarn/devices.hpp"

namespace tarn::test {

/// The options that `--set=device.KEY=VALUE` arguments give; the cpu device by default.
const DeviceOptions& device_options();
/// The device under test.
const Device& device();
const Device& reference();

}  // namespace tarn::test
