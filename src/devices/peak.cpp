#include <algorithm>
#include <chrono>

#include "graph/backend.hpp"
#include "tarn/devices.hpp"

namespace tarn {

Peak measure_peak(const Device& device) {
  const Tensor values = Tensor::full(device, {1024, 32768}, 1);
  Step pass(device, [&] {
    ops::assign({{values, values + 1}});
    return Tensors{};
  });
  Peak peak;
  for (int round = 0; round < 7; ++round) {
    const auto start = std::chrono::steady_clock::now();
    pass.run();
    device.synchronize();
    const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
    peak.bytes = std::max(peak.bytes, 2 * static_cast<double>(values.bytes()) / elapsed.count());
    peak.flops = std::max(peak.flops, backend_of(device).measure_peak_flops());
  }
  return peak;
}

}  // namespace tarn
