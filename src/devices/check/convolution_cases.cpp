#include <fmt/core.h>

#include "devices/check/cases.hpp"

namespace tarn::check {
namespace {

struct ConvGeometry {
  std::string name;
  Shape input;
  int64_t out_channels;
  WindowOptions window;
  int64_t groups = 1;
};

WindowOptions sliding(PerAxis kernel, PerAxis stride = 1, Padding padding = 0, PerAxis dilation = 1) {
  return {std::move(kernel), std::move(stride), std::move(padding), std::move(dilation)};
}

Case three_passes(const ConvGeometry& geometry) {
  return {
      "conv " + geometry.name, [geometry](Inputs& inputs) -> Tensors {
        const auto& [name, shape, out_channels, options, groups] = geometry;
        const Window window = convolution_window(options, shape);
        const Tensor x = inputs.random(shape);
        const Tensor weight = inputs.random(window.kernel_shape(out_channels, shape.channels() / groups));
        const Tensor bias = out_channels % 4 == 0 ? Tensor() : inputs.random({out_channels});
        const Tensor y = ops::conv(x, weight, bias, window, groups);
        const Tensor grad = inputs.random(y.shape());
        return {y, ops::conv_input_grad(grad, weight, window, groups), ops::conv_weight_grad(grad, x, window, groups)};
      }};
}

/// Convolution, rectifier and max pooling, forward and backward, as layers emit them: what devices fuse.
Case block(const ConvGeometry& geometry, const WindowOptions& pooling, double slope, bool training = true) {
  return {
      "conv block " + geometry.name,
      [=](Inputs& inputs) -> Tensors {
        const auto& [name, shape, out_channels, options, groups] = geometry;
        const Window window = convolution_window(options, shape);
        const Tensor x = inputs.random(shape);
        const Tensor weight = inputs.random(window.kernel_shape(out_channels, shape.channels() / groups));
        const Tensor y = ops::map(rectify(ops::conv(x, weight, inputs.random({out_channels}), window, groups), slope));
        const auto [pooled, mask] = ops::max_pool(y, pooling_window(pooling, y.shape()), training);
        if (!training) return {pooled};
        const Tensor grad = ops::map(rectify_grad(ops::max_pool_grad(inputs.random(pooled.shape()), mask), y, slope));
        return {pooled, ops::conv_weight_grad(grad, x, window, groups), ops::channel_sums({grad}).front(),
                ops::conv_input_grad(grad, weight, window, groups)};
      },
      Case().tolerance, Measure::Largest, true};
}

/// What a device may do as it stores a result. Some biases are infinite or NaN.
Case limited(const ConvGeometry& geometry) {
  return {"conv relu6 " + geometry.name, [geometry](Inputs& inputs) -> Tensors {
            const auto& [name, shape, out_channels, options, groups] = geometry;
            const Window window = convolution_window(options, shape);
            const Tensor weight = inputs.random(window.kernel_shape(out_channels, shape.channels() / groups));
            const Tensor bias = inputs.random({out_channels}, Fill::Special);
            return {ops::map(ops::clamp(ops::conv(inputs.random(shape), weight, bias, window, groups), 0, 6))};
          }};
}

Case product(int64_t rows, int64_t depth, int64_t columns) {
  return {fmt::format("matmul {}x{}x{}", rows, depth, columns), [=](Inputs& inputs) -> Tensors {
            const Tensor x = inputs.random({rows, depth});
            const Tensor weight = inputs.random({columns, depth});
            const Tensor grad = inputs.random({rows, columns});
            const Tensor both = inputs.random({depth, rows});
            return {ops::matmul(x, weight, {.b = true}, inputs.random({columns})), ops::matmul(grad, weight),
                    ops::matmul(grad, x, {.a = true}), ops::matmul(both, weight, {.a = true, .b = true})};
          }};
}

}  // namespace

void add_convolution_cases(Cases& cases) {
  constexpr std::array<std::array<int64_t, 2>, 7> kChannels{
      {{1, 17}, {3, 16}, {7, 15}, {8, 8}, {15, 7}, {16, 3}, {17, 1}}};
  for (const auto& [from, to] : kChannels) {
    const std::string name = fmt::format("{} to {}", from, to);
    cases.push_back(three_passes({name, {3, from, 7, 6}, to, sliding(3, 1, 1)}));
    cases.push_back(block({name, {3, from, 9, 8}, to, sliding(3)}, {.kernel_size = 2}, 0));
  }
  for (const ConvGeometry& geometry : std::vector<ConvGeometry>{
           {"wide 3x3", {5, 32, 12, 11}, 48, sliding(3, 1, 1)},
           {"wide 3x3 unpadded", {2, 19, 14, 9}, 35, sliding(3)},
           {"wide 3x3 uneven padding", {2, 16, 8, 8}, 16, sliding(3, 1, {{0, 2}, {3, 1}})},
           {"5x5", {2, 20, 12, 12}, 50, sliding(5)},
           {"one large sample", {1, 24, 17, 15}, 32, sliding(3, 1, 1)},
           {"one large sample, stride 2", {1, 24, 33, 29}, 32, sliding(3, 2, 1)},
           {"one large sample, depthwise", {1, 40, 35, 37}, 40, sliding(7, 1, 3), 40},
           {"wide 5x5 padded", {3, 32, 8, 10}, 33, sliding(5, 1, 2)},
           {"1x1", {2, 33, 5, 7}, 70, sliding(1)},
           {"1x1 stride 2", {2, 16, 7, 8}, 32, sliding(1, 2)},
           {"stride 2", {3, 16, 9, 10}, 19, sliding(3, 2, 1)},
           {"stride 3 dilation 2", {2, 5, 13, 11}, 9, sliding({3, 2}, {3, 2}, 2, 2)},
           {"same, even kernel", {2, 4, 6, 7}, 6, sliding({2, 4}, 1, Padding::same())},
           {"padding past the kernel", {1, 3, 2, 3}, 5, sliding(2, 1, 3)},
           {"1-D", {4, 6, 37}, 10, sliding(5, 2, 2)},
           {"3-D", {2, 3, 5, 6, 4}, 7, sliding({3, 2, 3}, {1, 2, 1}, 1)},
           {"wide 3-D", {1, 16, 5, 9, 8}, 24, sliding(3, 1, 1)},
           {"groups", {2, 12, 6, 6}, 18, sliding(3, 1, 1), 3},
           {"depthwise", {3, 19, 7, 9}, 19, sliding(3, 1, 1), 19},
           {"depthwise stride 2", {2, 32, 8, 9}, 32, sliding(3, 2, 1), 32},
           {"depthwise thin 3-D", {2, 3, 5, 5, 6}, 3, sliding(3, 1, 2, 2), 3},
           {"depthwise doubling", {2, 4, 6, 6}, 8, sliding(3), 4},
       }) {
    cases.push_back(three_passes(geometry));
  }
  cases.push_back(limited({"3x3", {2, 16, 8, 9}, 21, sliding(3, 1, 1)}));
  cases.push_back(limited({"1x1", {2, 9, 5, 7}, 70, sliding(1)}));
  cases.push_back(limited({"depthwise", {2, 43, 7, 9}, 43, sliding(3, 1, 1), 43}));
  const WindowOptions overlapping{.kernel_size = 3, .stride = 2, .padding = 1, .ceil_mode = true};
  cases.push_back(block({"5x5", {5, 6, 14, 14}, 50, sliding(5, 1, 1)}, {.kernel_size = 2}, 0));
  cases.push_back(block({"5x5 on one channel", {5, 1, 13, 14}, 6, sliding(5, 1, 2)}, {.kernel_size = 2}, 0));
  cases.push_back(block({"wide", {3, 32, 13, 13}, 64, sliding(3)}, {.kernel_size = 2}, 0));
  cases.push_back(block({"overlapping, leaky", {2, 3, 10, 11}, 20, sliding(5, 1, 2)}, overlapping, 0.1));
  cases.push_back(block({"strided 1-D", {3, 5, 41}, 9, sliding(3, 2, 2, 2)}, {.kernel_size = 4}, 0));
  cases.push_back(block({"3-D", {2, 2, 6, 5, 7}, 8, sliding(3, 1, 1)}, {.kernel_size = 2, .ceil_mode = true}, 0));
  cases.push_back(block({"adaptive", {2, 4, 9, 9}, 5, sliding(3)}, {.output_size = {3, 2}}, 0));
  cases.push_back(block({"depthwise", {2, 8, 8, 8}, 8, sliding(3, 1, 1), 8}, {.kernel_size = 2}, 0));
  cases.push_back(block({"inference", {2, 3, 9, 9}, 17, sliding(3)}, {.kernel_size = 2}, 0, false));
  for (const auto& [rows, depth, columns] : std::vector<std::array<int64_t, 3>>{
           {1, 1, 1}, {1, 300, 10}, {5, 17, 3}, {13, 84, 33}, {64, 700, 70}, {1, 1300, 1201}}) {
    cases.push_back(product(rows, depth, columns));
  }
}

}  // namespace tarn::check
