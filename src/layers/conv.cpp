#include <cmath>
#include <utility>

#include "layers/spatial.hpp"

namespace tarn {
namespace {

template <class Options>
void declare_convolution(Options& options, Schema& schema) {
  schema.add("out_channels", options.out_channels, "The number of filters").required().at_least(1);
  schema.add("kernel_size", options.kernel_size, "One number, or one per axis").required().at_least(1);
  schema.add("stride", options.stride, "The step between windows").at_least(1);
  schema.add("padding", options.padding, R"("valid", "same", one number, or per axis a number or [before, after])")
      .at_least(0);
  schema.add("dilation", options.dilation, "The step between a window's taps").at_least(1);
  schema.add("groups", options.groups, "Separate groups of channels; as many as channels is depthwise").at_least(1);
  schema.add("bias", options.bias, "Whether to add a learned value to each channel");
}

void check_groups(int64_t groups, int64_t in_channels, int64_t out_channels) {
  if (in_channels % groups == 0 && out_channels % groups == 0) return;
  fail("groups = {} must divide the {} input and the {} output channels", groups, in_channels, out_channels);
}

template <class Options>
Window window_over(const Shape& input, const Options& options) {
  return convolution_window({options.kernel_size, options.stride, options.padding, options.dilation}, input);
}

}  // namespace

Window window_back_to(const Shape& input, const ConvTransposeOptions& options) {
  Shape output = input.with(0, 1);
  for (int axis = 2; axis < input.rank(); ++axis) {
    const auto entry = [&](const PerAxis& option, const char* name) {
      return entry_for(option.values, name, input, axis);
    };
    const int64_t stride = entry(options.stride, "stride");
    const int64_t extra = entry(options.output_padding, "output_padding");
    if (extra >= stride) fail("output_padding = {} must be below stride = {}", extra, stride);
    int64_t size = Shape{input[axis], stride}.elements();
    if (!options.padding.is_same()) {
      const auto [before, after] = entry_for(options.padding.axes, "padding", input, axis);
      const int64_t span =
          Shape{entry(options.dilation, "dilation"), entry(options.kernel_size, "kernel_size") - 1}.elements() + 1;
      size += span + extra - stride - Shape{before}.elements() - Shape{after}.elements();
    } else if (extra > 0) {
      fail(R"(padding = "same" multiplies each size by the stride, and takes no output_padding)");
    }
    if (size < 1) fail("the padding leaves no output of the input {}", input.str());
    output = output.with(axis, size);
  }
  return window_over(output, options);
}

void ConvOptions::declare(Schema& schema) {
  declare_convolution(*this, schema);
  schema.add("padding_mode", padding_mode, "What the padding holds")
      .one_of({"zeros", "reflect", "replicate", "circular"});
}

void Conv::on_build(const Shapes& inputs) {
  const int64_t in_channels = inputs.front().channels();
  check_groups(options().groups, in_channels, options().out_channels);
  const Shape shape =
      window_over(inputs.front(), options()).kernel_shape(options().out_channels, in_channels / options().groups);
  const double bound = 1 / std::sqrt(shape.sample().elements());
  weight_ = add_random_parameter("weight", shape, bound).value;
  if (options().bias) bias_ = add_random_parameter("bias", {options().out_channels}, bound).value;
}

Tensor Conv::on_forward(const Tensor& x, Frame& /*frame*/) {
  Window window = window_over(x.shape(), options());
  if (options().padding_mode == "zeros") return ops::conv(x, weight_, bias_, window, options().groups);
  Padding padding = Padding::same();
  for (WindowAxis& axis : std::span(window.axes).last(static_cast<size_t>(window.rank))) {
    padding.axes.emplace_back(axis.before, axis.after);
    axis.input += std::exchange(axis.before, 0) + std::exchange(axis.after, 0);
  }
  return ops::conv(padded(x, padding, options().padding_mode), weight_, bias_, window, options().groups);
}

void ConvTransposeOptions::declare(Schema& schema) {
  declare_convolution(*this, schema);
  schema.add("output_padding", output_padding, "Positions added at the end of each axis; below the stride").at_least(0);
}

void ConvTranspose::on_build(const Shapes& inputs) {
  const int64_t in_channels = inputs.front().channels();
  check_groups(options().groups, in_channels, options().out_channels);
  const Shape shape =
      window_back_to(inputs.front(), options()).kernel_shape(in_channels, options().out_channels / options().groups);
  const double bound = 1 / std::sqrt(shape.sample().elements());
  weight_ = add_random_parameter("weight", shape, bound).value;
  if (options().bias) bias_ = add_random_parameter("bias", {options().out_channels}, bound).value;
}

Tensor ConvTranspose::on_forward(const Tensor& x, Frame& /*frame*/) {
  const Tensor y = ops::conv_input_grad(x, weight_, window_back_to(x.shape(), options()), options().groups);
  return bias_ ? ops::map(y + bias_) : y;
}

}  // namespace tarn
