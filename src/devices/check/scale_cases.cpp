// Products on values whose sizes would defeat a kernel that shares a scale among samples, or squares them carelessly.

#include <cmath>
#include <limits>

#include "devices/check/cases.hpp"

namespace tarn::check {
namespace {

constexpr int64_t kSamples = 4;

struct Values {
  const char* name;
  /// For each sample, what its values and their gradients are multiplied by.
  std::array<double, kSamples> x;
  std::array<double, kSamples> grad;
  /// Rounding errors then do not cancel, and the sums are as large as the norms allow.
  bool is_constant = false;
};

Tensor scaled(Inputs& inputs, const Shape& shape, const std::array<double, kSamples>& scales, bool is_constant) {
  std::vector<double> values = is_constant ? std::vector(static_cast<size_t>(shape.elements()), 0.7)
                                           : inputs.draw(shape.elements(), Fill::Normal);
  const size_t length = values.size() / kSamples;
  for (size_t i = 0; i < values.size(); ++i) {
    // A sample gets a single NaN or infinity.
    if (std::isfinite(scales[i / length]) || i % length == length / 3) values[i] *= scales[i / length];
  }
  return inputs.of(Array(shape, values).as(DType::Float32));
}

Tensor weights(Inputs& inputs, const Shape& shape, const Values& values) {
  return scaled(inputs, shape, {1, 1, 1, 1}, values.is_constant);
}

Tensors convolve(Inputs& inputs, const Values& values, const Shape& shape, int64_t outs, const WindowOptions& options) {
  const Window window = convolution_window(options, shape);
  const Tensor x = scaled(inputs, shape, values.x, values.is_constant);
  const Tensor weight = weights(inputs, window.kernel_shape(outs, shape.channels()), values);
  const Tensor y = ops::conv(x, weight, {}, window);
  const Tensor grad = scaled(inputs, y.shape(), values.grad, values.is_constant);
  return {y, ops::conv_input_grad(grad, weight, window), ops::conv_weight_grad(grad, x, window)};
}

Tensors multiply(Inputs& inputs, const Values& values) {
  const Tensor x = scaled(inputs, {kSamples * 48, 130}, values.x, values.is_constant);
  const Tensor weight = weights(inputs, {68, 130}, values);
  const Tensor grad = scaled(inputs, {kSamples * 48, 68}, values.grad, values.is_constant);
  return {ops::matmul(x, weight, {.b = true}), ops::matmul(grad, weight), ops::matmul(grad, x, {.a = true})};
}

}  // namespace

void add_scale_cases(Cases& cases) {
  using Limits = std::numeric_limits<double>;
  for (const Values& values : std::vector<Values>{
           {"samples far apart", {1e-6, 1e6, 1, 0}, {1e-6, 1e6, 0, 1}},
           {"constant values", {1, 1, -3, 1}, {1, 5, -1, 1}, true},
           {"tiny gradients", {1, 1, 1, 1}, {1e-30, 1e-25, 1e-20, 1e-22}},
           {"huge values", {1e30, 1e19, 1e25, 1}, {1e-3, 1e-3, 1e-3, 1e-3}},
           {"NaN", {1, Limits::quiet_NaN(), 1, 1}, {1, 1, 1, 1}},
           {"infinity", {1, 1, 1, 1}, {1, 1, -Limits::infinity(), 1}},
       }) {
    const auto add = [&](const std::string& name, decltype(Case::body) body) {
      cases.push_back({name + " of " + values.name, std::move(body), Case().tolerance, Measure::EachSample});
    };
    add("conv 3x3", [=](Inputs& inputs) {
      return convolve(inputs, values, {kSamples, 64, 8, 7}, 64, {.kernel_size = 3, .stride = 1, .padding = 1});
    });
    add("conv with stride", [=](Inputs& inputs) {
      return convolve(inputs, values, {kSamples, 99, 9, 8}, 52, {.kernel_size = 3, .stride = 2, .padding = 1});
    });
    add("matmul", [=](Inputs& inputs) { return multiply(inputs, values); });
  }
}

}  // namespace tarn::check
