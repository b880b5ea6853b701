#include <doctest/doctest.h>

#include "cpu/convolutions.hpp"
#include "tarn/devices.hpp"

namespace tarn::test {

TEST_CASE("depthwise convolution is right for any width, padding and number of channels") {
  const Device reference = open_device(DeviceOptions{.backend = "reference"});
  const std::array devices{open_device(DeviceOptions{.threads = 1}),
                           open_device(DeviceOptions{.threads = 3, .isa = "avx2"}),
                           open_device(DeviceOptions{.threads = 2, .isa = "baseline"})};
  Draws from{std::mt19937(7)};
  for (size_t turn = 0; turn < 240; ++turn) {
    const int64_t kernel = from(1, 9);
    const int64_t dilation = from(0, 4) / 4 + 1;
    const int64_t span = (kernel - 1) * dilation + 1;
    const int64_t channels = from(2, 40);
    const int64_t width = span + from(0, 40);
    const Geometry geometry{turn % 4 == 0 ? Shape{2, channels, width} : Shape{2, channels, span + from(0, 2), width},
                            channels,
                            {kernel, from(1, 3), from(0, span), dilation},
                            channels};
    CAPTURE(turn);
    CHECK(difference_on(geometry, devices.at(turn % devices.size()), reference) == "");
  }
}

}  // namespace tarn::test
