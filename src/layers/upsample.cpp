// Repeating each cell is the gradient of a pooling that sums. A moving average as long as the factor then turns the
// steps into straight lines, and since it counts no padding it holds the edge values, as PyTorch does.

#include "tarn/layers.hpp"
#include "tensor/fail.hpp"
#include "tensor/numbers.hpp"

namespace tarn {
namespace {

constexpr ops::Divisor kSum{.fixed = 1};
constexpr ops::Divisor kWithoutPadding{.count_include_pad = false};

/// The window whose outputs are the cells of `input`, and whose taps are their copies.
Window copies_of(const PerAxis& scale_factor, const Shape& input) {
  const int rank = input.rank() - 2;
  if (rank < 1 || rank > 3) fail("expected a batch, channels and 1 to 3 spatial axes, got the shape {}", input.str());
  const std::vector<int64_t>& factors = scale_factor.values;
  if (factors.size() != 1 && std::ssize(factors) != rank) {
    fail("scale_factor has {} entries for the shape {}. Give one number, or one entry per spatial axis.",
         factors.size(), input.str());
  }
  Shape output = input;
  for (int axis = 0; axis < rank; ++axis) {
    output = output.with(axis + 2, input[axis + 2] * factors[factors.size() == 1 ? 0 : to_size(axis)]);
  }
  return pooling_window({.kernel_size = scale_factor}, output);
}

/// The moving averages that follow the copying, in order.
std::vector<Window> smoothing(const UpsampleOptions& options, const Window& copies) {
  if (options.mode == "nearest") return {};
  // An average of even length falls between the cells, so a second one over pairs brings it back.
  WindowOptions lines{.kernel_size = options.scale_factor, .stride = 1, .padding = Padding::same()};
  WindowOptions pairs{.stride = 1};
  for (const int64_t factor : options.scale_factor.values) {
    lines.padding.axes.emplace_back(factor / 2);
    pairs.kernel_size.values.push_back(2 - factor % 2);
  }
  std::vector<Window> windows{pooling_window(lines, copies.input_shape(1, 1))};
  windows.push_back(pooling_window(pairs, windows.front().output_shape(1, 1)));
  std::erase_if(windows, [](const Window& window) { return window.taps() == 1; });
  return windows;
}

}  // namespace

void UpsampleOptions::declare(Schema& schema) {
  schema.add("scale_factor", scale_factor, "One whole number, or one per axis").required().at_least(1).at_most(1024);
  schema.add("mode", mode, "The three linear modes are one, that of PyTorch's align_corners=False")
      .one_of({"nearest", "linear", "bilinear", "trilinear"});
}

Tensor Upsample::on_forward(const Tensor& x, Frame& /*frame*/) {
  const Window copies = copies_of(options().scale_factor, x.shape());
  Tensor y = ops::avg_pool_grad(x, copies, kSum);
  for (const Window& window : smoothing(options(), copies)) y = ops::avg_pool(y, window, kWithoutPadding);
  return y;
}

Tensor Upsample::on_backward(const Tensor& grad, const Frame& frame) {
  const Window copies = copies_of(options().scale_factor, frame.input_shapes().front());
  const std::vector<Window> windows = smoothing(options(), copies);
  Tensor spread = grad;
  for (auto window = windows.rbegin(); window != windows.rend(); ++window) {
    spread = ops::avg_pool_grad(spread, *window, kWithoutPadding);
  }
  return ops::avg_pool(spread, copies, kSum);
}

}  // namespace tarn
