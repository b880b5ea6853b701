#include <algorithm>

#include "graph/backend.hpp"
#include "tarn/devices.hpp"
#include "tensor/stopwatch.hpp"

namespace tarn {

Peak measure_peak(const Device& device) {
  const Tensor values = Tensor::full(device, {1024, 32768}, 1);
  Step pass(device, [&] {
    ops::assign({{values, values + 1}});
    return Tensors{};
  });
  Peak peak;
  for (int round = 0; round < 7; ++round) {
    const Stopwatch stopwatch;
    pass.run();
    device.synchronize();

    peak.bytes = std::max(peak.bytes, 2 * static_cast<double>(values.bytes()) / stopwatch.seconds());
    peak.flops = std::max(peak.flops, backend_of(device).measure_peak_flops());
  }
  return peak;
}

}  // namespace tarn
