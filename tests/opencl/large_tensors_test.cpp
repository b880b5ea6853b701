// The operation table's tensors are mostly small. Large ones get programs with fixed sizes, taller tiles and more
// parts.

#include <doctest/doctest.h>

#include "devices/check/cases.hpp"
#include "support/devices.hpp"

namespace tarn::test {
namespace {

using check::Inputs;

check::Case convolution(std::string name, const Shape& shape, int64_t outputs, int64_t stride, int64_t groups = 1) {
  return {
      std::move(name), [=](Inputs& inputs) -> Tensors {
        const Window window = convolution_window({.kernel_size = 3, .stride = stride, .padding = 1}, shape);
        const Tensor x = inputs.random(shape);
        const Tensor weight = inputs.random(window.kernel_shape(outputs, shape.channels() / groups));
        const Tensor y = ops::conv(x, weight, inputs.random({outputs}), window, groups);
        const Tensor grad = inputs.random(y.shape());
        return {y, ops::conv_input_grad(grad, weight, window, groups), ops::conv_weight_grad(grad, x, window, groups)};
      }};
}

Tensors tall_products(Inputs& inputs) {
  const Tensor a = inputs.random({33001, 19});
  return {ops::matmul(a, inputs.random({19, 30})),
          ops::matmul(inputs.random({19, 33001}), inputs.random({67, 19}), {.a = true, .b = true})};
}

Tensors pooling(Inputs& inputs) {
  const Tensor x = inputs.random({5, 20, 18, 20}, check::Fill::Ties);
  const auto [y, mask] = ops::max_pool(x, pooling_window({.kernel_size = 2}, x.shape()));
  const Window overlapping = pooling_window({.kernel_size = 3, .stride = 2, .ceil_mode = true}, x.shape());
  const Tensor mean = ops::avg_pool(x, overlapping);
  return {y, mask, ops::max_pool_grad(y, mask), mean, ops::avg_pool_grad(mean, overlapping)};
}

Tensors long_sums(Inputs& inputs) {
  const Tensor x = inputs.random({70001, 5}, check::Fill::Normal, DType::Float32, 1, 3);
  const Tensor weight = inputs.random({5});
  const auto [y, mean, variance] = ops::batch_norm(x, weight, weight, 1e-5);
  return {y, mean, variance, ops::channel_sums({x}).front(), ops::sum(x)};
}

}  // namespace

TEST_CASE("large tensors agree with the reference in both variants") {
  const check::Cases cases{convolution("thin", {33, 2, 31, 33}, 6, 1),
                           convolution("strided", {9, 12, 19, 20}, 20, 2),
                           convolution("depthwise", {9, 20, 15, 14}, 20, 2, 20),
                           {"tall products", tall_products},
                           {"pooling", pooling},
                           {"long sums", long_sums}};
  for (const char* tiles : {"cpu", "gpu"}) {
    DeviceOptions options = device_options();
    options.tiles = tiles;
    const Device tested = open_device(options);
    for (const check::Case& test : cases) {
      const std::string fault = check::run_case(test, tested, reference());
      CHECK_MESSAGE(fault.empty(), test.name, " with ", options.tiles, " tiles: ", fault);
    }
  }
}

}  // namespace tarn::test
