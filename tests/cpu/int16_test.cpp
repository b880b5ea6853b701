#include <doctest/doctest.h>

#include "cpu/convolutions.hpp"
#include "support/devices.hpp"
#include "tarn/step.hpp"

namespace tarn::test {
namespace {

Device cpu(const std::string& precision, int threads = 2, const std::string& isa = "auto") {
  return open_device(DeviceOptions{.threads = threads, .isa = isa, .precision = precision});
}

bool has_int16() { return cpu("int16").description().find("int16") != std::string::npos; }

/// The provider of each pass: forward, to the input, and to the weights.
std::vector<std::string> providers(const Geometry& geometry, const Device& device) {
  const Window window = convolution_window(geometry.window, geometry.input);
  const Tensor x = Tensor::empty(device, geometry.input);
  const Tensor weight = Tensor::empty(device, window.kernel_shape(geometry.out_channels, geometry.input.channels()));
  const Step step(device, [&] {
    const Tensor y = ops::conv(x, weight, {}, window);
    return Tensors{ops::conv_input_grad(y, weight, window), ops::conv_weight_grad(y, x, window)};
  });
  std::vector<std::string> found;
  for (const char* operation : {"conv", "conv_input_grad", "conv_weight_grad"}) {
    for (const KernelInfo& kernel : step.kernels()) {
      if (kernel.operation == operation) found.push_back(kernel.provider);
    }
  }
  return found;
}

const WindowOptions kThreeByThree{.kernel_size = 3, .stride = 1, .padding = 1};

}  // namespace

TEST_CASE("wide layers round in all three passes, and thin ones do not") {
  const Device device = cpu("int16");
  const auto thrice = [](const std::string& provider) { return std::vector(3, provider); };
  const std::string suffix = has_int16() ? " int16" : "";
  CHECK(providers({{8, 128, 16, 16}, 128, kThreeByThree}, device) == thrice("tarn winograd" + suffix));
  CHECK(providers({{8, 512, 12, 12}, 512, kThreeByThree}, device) == thrice("tarn winograd" + suffix));
  CHECK(providers({{8, 96, 16, 16}, 384, {.kernel_size = 1}}, device) == thrice("tarn direct" + suffix));
  CHECK(providers({{8, 8, 16, 16}, 8, {.kernel_size = 1}}, device) == thrice("tarn direct"));
  CHECK(providers({{8, 96, 16, 16}, 384, {.kernel_size = 1}}, cpu("float32")) == thrice("tarn direct"));
}

TEST_CASE("int16 is near float32 in every layout of its factors") {
  std::vector<Geometry> geometries{
      {{3, 176, 13, 14}, 171, kThreeByThree},  // weights that are transformed when needed
      {{1, 512, 24, 24}, 48, kThreeByThree},
      {{1, 1500, 24, 24}, 40, kThreeByThree},
      {{1, 801, 9, 11}, 75, {.kernel_size = 1}},
      {{2, 3, 41, 37}, 64, {.kernel_size = 7, .stride = 2, .padding = 3}},
      {{1, 144, 7, 7}, 208, {.kernel_size = 1, .stride = 2}},
      {{2, 130, 11, 9}, 110, {.kernel_size = 3, .stride = 1, .padding = 1}, 2},
      {{1, 35, 4, 8, 7}, 50, kThreeByThree},
      {{1, 35, 6, 16, 15}, 50, kThreeByThree},
      {{2, 64, 12, 12}, 64, {.kernel_size = 5, .stride = 1, .padding = 2}},
  };
  Draws from{std::mt19937(16)};
  while (geometries.size() < 26) {
    geometries.push_back({{from(1, 3), from(20, 110), from(7, 13), from(7, 13)},
                          from(20, 110),
                          {from(1, 3), from(0, 3) / 3 + 1, from(0, 1), from(0, 3) / 3 + 1}});
  }
  const Device exact = cpu("float32");
  for (int turn = 0; const Geometry& geometry : geometries) {
    CAPTURE(geometry.input.str());
    CHECK(difference_on(geometry, cpu("int16", 1 + turn % 3 * 2, turn % 2 == 0 ? "auto" : "avx2"), exact) == "");
    ++turn;
  }
}

// Up to 512 channels share a scale. On more threads each would take too few result channels to round.
TEST_CASE("int16 keeps its digits in the deepest Winograd layers") {
  const Device device = cpu("int16", 1);
  for (const int64_t channels : {512, 2500}) {
    CAPTURE(channels);
    const Geometry geometry{{1, channels, 24, 24}, 64, kThreeByThree};
    CHECK(providers(geometry, device).front() == (has_int16() ? "tarn winograd int16" : "tarn winograd"));
    CHECK(difference_on(geometry, device, cpu("float32")) == "");
  }
}

TEST_CASE("int16 repeats bit for bit") {
  const auto run = [] {
    check::DeviceInputs inputs(cpu("int16", 3));
    std::vector<Array> arrays;
    for (const int64_t kernel : {1, 3}) {
      for (const Tensor& result : all_passes(inputs, {{5, 70, 12, 11}, 66, {.kernel_size = kernel, .stride = 1}}))
        arrays.push_back(result.read());
    }
    return arrays;
  };
  CHECK(run() == run());
}

}  // namespace tarn::test
