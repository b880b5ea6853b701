#include <doctest/doctest.h>

#include <iostream>
#include <thread>

#include "opencl/support.hpp"
#include "tarn/error.hpp"
#include "tarn/ops.hpp"

namespace tarn::test {
namespace {

/// The message of the Error that `action` throws, after checking that it prints nothing.
template <class Action>
std::string error_of(const Action& action) {
  std::string message;
  std::ostringstream printed;
  std::streambuf* const console = std::cout.rdbuf(printed.rdbuf());
  try {
    action();
  } catch (const Error& error) {
    message = error.what();
  }
  std::cout.rdbuf(console);
  CHECK(printed.str().empty());
  return message;
}

Tensor floats(const Device& on, const Shape& shape, const std::vector<float>& values) {
  return {on, Array(shape, values)};
}

}  // namespace

TEST_CASE("a platform or a device that is not there is named") {
  const auto open = [](const DeviceOptions& options) { return error_of([&] { open_device(options); }); };
  CHECK(open({.backend = "opencl", .platform = 99}).starts_with("device.platform is 99"));
  CHECK(open({.backend = "opencl", .index = 99}).starts_with("device.index is 99"));
}

TEST_CASE("each device that is found opens, with the tiles asked for") {
  for (FoundDevice found : find_devices("opencl")) {
    CHECK(open_device(found.options).description() == found.description);
    for (const std::string tiles : {"cpu", "gpu"}) {
      found.options.tiles = tiles;
      CHECK(open_device(found.options).description().ends_with(tiles + " tiles)"));
    }
  }
}

TEST_CASE("a buffer that is too large is an error") {
  CHECK(error_of([] { allocate_storage(device(), size_t{1} << 45); }).starts_with("out of memory: 33554432 MiB"));
}

TEST_CASE("a kernel that does not compile gives the compiler's log, and the device goes on") {
  const std::string message = error_of([] { compiler().compile(probe("y[0] = misspelt;")); });
  CHECK(message.starts_with("the OpenCL kernel probe does not compile"));
  CHECK(message.find("misspelt") != std::string::npos);

  const Tensor x = floats(device(), {4}, {1, 2, 3, 4});
  launch(probe("y[0] = x[0] * 10;"), x.address() + sizeof(float), x.address() + 3 * sizeof(float));
  CHECK(x.read().to_vector<float>() == std::vector<float>{1, 2, 3, 20});
}

TEST_CASE("a window past 32-bit indices is refused") {
  const Tensor x = floats(device(), {1, 1, 2}, {1, 2});
  const int64_t far = Shape::kMaxElements;
  const Window window = pooling_window({.kernel_size = far, .padding = far / 2}, x.shape());
  CHECK(error_of([&] { ops::avg_pool(x, window); }).find("32-bit indices") != std::string::npos);
}

TEST_CASE("under vendor, ViennaCL multiplies matrices") {
  const Device vendor = open_device(DeviceOptions{.backend = "opencl", .kernels = "vendor"});
  const Tensor a = floats(vendor, {2, 2}, {1, 2, 3, 4});
  const Tensor bias = floats(vendor, {2}, {100, 200});
  Step step(vendor, [&] { return Tensors{ops::matmul(a, a, {}, bias)}; });
  step.run();
  step.run();
  CHECK(step.kernels().front().provider == "viennacl");
  CHECK(step.outputs().front().read().to_vector<float>() == std::vector<float>{107, 210, 115, 222});
}

TEST_CASE("a formula may have more operands than a kernel has arguments") {
  Expr total = 0;
  for (int i = 1; i <= 100; ++i) total = total + Tensor::full(device(), {1}, i);
  CHECK(ops::map(total).item() == 5050);
}

TEST_CASE("threads with handles of their own share the driver") {
  constexpr int kAdditions = 300;
  std::array<float, 2> totals{};
  const auto count = [&](size_t i) {
    const Device own = open_device(device_options());
    const Tensor total = floats(own, {1}, {0});
    for (int n = 0; n < kAdditions; ++n) ops::assign({{total, total + static_cast<double>(i + 1)}});
    totals[i] = total.read().to_vector<float>().front();
  };
  std::thread other(count, 1);
  count(0);
  other.join();
  CHECK(totals == std::array<float, 2>{kAdditions, 2 * kAdditions});
}

}  // namespace tarn::test
