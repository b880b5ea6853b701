#pragma once

#include <random>

#include "devices/check/cases.hpp"

namespace tarn::test {

struct Geometry {
  Shape input;
  int64_t out_channels;
  WindowOptions window;
  int64_t groups = 1;
};

inline Tensors all_passes(check::Inputs& inputs, const Geometry& geometry) {
  const auto& [shape, out_channels, options, groups] = geometry;
  const Window window = convolution_window(options, shape);
  const Tensor x = inputs.random(shape);
  const Tensor weight = inputs.random(window.kernel_shape(out_channels, shape.channels() / groups));
  const Tensor y = ops::conv(x, weight, inputs.random({out_channels}), window, groups);
  const Tensor grad = inputs.random(y.shape());
  return {ops::map(rectify(ops::conv(x, weight, {}, window, groups))), y,
          ops::conv_input_grad(grad, weight, window, groups), ops::conv_weight_grad(grad, x, window, groups)};
}

/// How all passes on a device first differ from those on an exact one, if they do.
inline std::string difference_on(const Geometry& geometry, const Device& device, const Device& exact) {
  const auto body = [&](check::Inputs& inputs) { return all_passes(inputs, geometry); };
  return check::run_case({"", body, check::Case().tolerance, check::Measure::EachSample}, device, exact);
}

/// Seeded whole numbers, from the least to the most.
struct Draws {
  int64_t operator()(int64_t least, int64_t most) {
    return least + static_cast<int64_t>(random() % static_cast<uint64_t>(most - least + 1));
  }

  std::mt19937 random;
};

}  // namespace tarn::test
