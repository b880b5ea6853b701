#include <doctest/doctest.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "support/devices.hpp"
#include "tarn/ops.hpp"
#include "tarn/step.hpp"

extern "C" int omp_get_max_threads();
extern "C" void omp_set_num_threads(int threads);

namespace tarn::test {
namespace {

using Body = std::function<Tensors(const Tensors& inputs)>;

constexpr float kLowest = std::numeric_limits<float>::lowest();
constexpr float kInfinity = std::numeric_limits<float>::infinity();

Device vendor(int64_t threads = 1) { return open_device(DeviceOptions{.kernels = "vendor", .threads = threads}); }

/// Whole numbers from -5 to 5, with many ties.
Array pattern(const Shape& shape) {
  std::vector<float> values;
  values.reserve(static_cast<size_t>(shape.elements()));
  for (int64_t i = 0; i < shape.elements(); ++i) values.push_back(static_cast<float>(i * i % 1009 % 11 - 5));
  return {shape, values};
}

Step record(const Device& device, const std::vector<Array>& arrays, const Body& body) {
  Tensors inputs;
  for (const Array& values : arrays) inputs.emplace_back(device, values);
  return {device, [&] { return body(inputs); }};
}

std::string provider_of(const Step& step, const std::string& operation) {
  const auto kernels = step.kernels();
  const auto kernel = std::ranges::find(kernels, operation, &KernelInfo::operation);
  return kernel != kernels.end() ? kernel->provider : "nobody";
}

/// Checks that oneDNN runs each of `operations`, and that the results are the reference's.
void compare(const Device& device, const std::vector<std::string>& operations, const std::vector<Array>& inputs,
             const Body& body) {
  Step step = record(device, inputs, body);
  Step expected = record(reference(), inputs, body);
  for (const std::string& operation : operations) CHECK_MESSAGE(provider_of(step, operation) == "onednn", operation);
  step.run();
  expected.run();
  const auto near = [](double a, double b) { return a == b || std::abs(a - b) <= 1e-4 * (1 + std::abs(a)); };
  for (size_t i = 0; i < step.outputs().size(); ++i) {
    CHECK_MESSAGE(
        std::ranges::equal(expected.outputs()[i].to_vector<double>(), step.outputs()[i].to_vector<double>(), near),
        "result ", i);
  }
}

Body max_pooling(const WindowOptions& options) {
  return [options](const Tensors& inputs) -> Tensors {
    const auto [y, mask] = ops::max_pool(inputs[0], pooling_window(options, inputs[0].shape()));
    return {y, mask, ops::max_pool_grad(y, mask)};
  };
}

Tensors grouped_convolution(const Tensors& inputs) {
  const Window window = convolution_window({.kernel_size = 3, .stride = 1, .padding = 1}, inputs[0].shape());
  const Tensor y = ops::conv(inputs[0], inputs[1], {}, window, 2);
  return {y, ops::conv_input_grad(y, inputs[1], window, 2), ops::conv_weight_grad(y, inputs[0], window, 2)};
}

}  // namespace

// The data needs no repair, so the mask is oneDNN's workspace as it comes.
TEST_CASE("oneDNN's workspace is the mask") {
  for (const WindowOptions& options : std::vector<WindowOptions>{{.kernel_size = 2},
                                                                 {.kernel_size = 3, .stride = 2, .padding = 1},
                                                                 {.kernel_size = 2, .dilation = 2},
                                                                 {.kernel_size = {15, 17}, .stride = 1},
                                                                 {.kernel_size = 16, .stride = 1}}) {
    for (const int64_t channels : {1, 5, 16}) {
      CAPTURE(channels);
      compare(vendor(), {"max_pool", "max_pool_grad"}, {pattern({2, channels, 17, 18})}, max_pooling(options));
    }
  }
}

TEST_CASE("a window of the lowest values names its first maximum, never the padding") {
  const Array x({2, 1, 4}, std::vector{kLowest, -kInfinity, kLowest, -kInfinity, kLowest, kLowest, kLowest, 1.0F});
  Step step = record(vendor(), {x}, max_pooling({.kernel_size = 2, .padding = 1}));
  REQUIRE(provider_of(step, "max_pool") == "onednn");
  step.run();
  CHECK(step.outputs()[0].to_vector() == std::vector{kLowest, kLowest, -kInfinity, kLowest, kLowest, 1.0F});
  CHECK(step.outputs()[1].to_vector<int32_t>() == std::vector{1, 1, 0, 1, 0, 0});
}

TEST_CASE("a window without a winner passes no gradient") {
  // Dilated, because oneDNN then computes a position from each tap; deep, so that tap 255 lies on the input.
  const Shape shape{2, 3, 140, 3, 3};
  const Window window = pooling_window({.kernel_size = 2, .dilation = 2}, shape);
  const Shape pooled = window.output_shape(2, 3);
  std::vector<uint8_t> taps;
  taps.reserve(static_cast<size_t>(pooled.elements()));
  for (int64_t i = 0; i < pooled.elements(); ++i) taps.push_back(static_cast<uint8_t>(i % 7 < 4 ? i % 7 : 255));
  compare(vendor(), {"max_pool_grad"}, {pattern(pooled), Array(pooled, taps)}, [&](const Tensors& inputs) -> Tensors {
    return {ops::max_pool_grad(inputs[0], inputs[1].as_mask_of(std::make_shared<Window>(window)))};
  });
}

TEST_CASE("oneDNN's chunks cover any share of a batch") {
  for (const int64_t threads : {1, 2, 3}) {
    CAPTURE(threads);
    const Device device = vendor(threads);
    const Array x = pattern({23, 16, 12, 13});
    compare(device, {"conv", "conv_input_grad", "conv_weight_grad"}, {x, pattern({16, 8, 3, 3})}, grouped_convolution);
    compare(device, {"max_pool", "max_pool_grad"}, {x}, max_pooling({.kernel_size = 2}));
    compare(device, {"avg_pool", "avg_pool_grad"}, {x}, [](const Tensors& inputs) -> Tensors {
      const Window window = pooling_window({3, 2, 1, 1, true}, inputs[0].shape());
      const Tensor y = ops::avg_pool(inputs[0], window);
      return {y, ops::avg_pool_grad(y, window)};
    });
    compare(device, {"batch_norm", "batch_norm_grad"}, {x, pattern({16})}, [](const Tensors& inputs) -> Tensors {
      const auto [y, mean, variance] = ops::batch_norm(inputs[0], inputs[1], inputs[1], 1e-5);
      const auto grads =
          ops::batch_norm_grad(ops::map(inputs[0] * inputs[0]), inputs[0], inputs[1], mean, variance, 1e-5);
      return {y, mean, variance, grads.input, grads.bias};
    });
    compare(device, {"matmul"}, {pattern({23, 23}), pattern({23})}, [](const Tensors& inputs) -> Tensors {
      return {ops::matmul(inputs[0], inputs[0], {.a = true}),
              ops::matmul(inputs[0], inputs[0], {.b = true}, inputs[1])};
    });
  }
}

TEST_CASE("oneDNN takes grouped convolutions whose groups fill no vector") {
  compare(vendor(), {"conv", "conv_input_grad", "conv_weight_grad"}, {pattern({3, 4, 5, 5}), pattern({6, 2, 3, 3})},
          grouped_convolution);
}

TEST_CASE("own kernels take the windows that oneDNN cannot express") {
  for (const WindowOptions& options :
       std::vector<WindowOptions>{{.output_size = 3}, {.kernel_size = 2, .padding = -1}}) {
    CHECK(provider_of(record(vendor(), {pattern({1, 2, 7, 7})}, max_pooling(options)), "max_pool").starts_with("tarn"));
  }
}

TEST_CASE("the caller's OpenMP thread count is left as it was") {
  const int original = omp_get_max_threads();
  omp_set_num_threads(5);
  record(vendor(), {pattern({1, 2, 4, 4})}, max_pooling({.kernel_size = 2})).run();
  CHECK(omp_get_max_threads() == 5);
  omp_set_num_threads(original);
}

}  // namespace tarn::test
