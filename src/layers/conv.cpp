#include <cmath>

#include "tarn/layers.hpp"
#include "tensor/fail.hpp"

namespace tarn {

void ConvOptions::declare(Schema& schema) {
  schema.add("out_channels", out_channels, "The number of filters").required().at_least(1);
  schema.add("kernel_size", kernel_size, "One number, or one per axis").required().at_least(1);
  schema.add("stride", stride, "The step between windows").at_least(1);
  schema.add("padding", padding, R"("valid", "same", one number, or per axis a number or [before, after])").at_least(0);
  schema.add("dilation", dilation, "The step between a window's cells").at_least(1);
  schema.add("groups", groups, "Separate groups of channels; as many as channels is depthwise").at_least(1);
  schema.add("bias", bias, "Whether to add a learned value to each channel");
}

Window Conv::window(const Shape& input) const {
  return convolution_window({options().kernel_size, options().stride, options().padding, options().dilation}, input);
}

void Conv::on_build(const Shapes& inputs) {
  const int64_t in_channels = inputs.front().channels();
  const int64_t out_channels = options().out_channels;
  const int64_t groups = options().groups;
  if (in_channels % groups != 0 || out_channels % groups != 0) {
    fail("groups = {} must divide the {} input and the {} output channels", groups, in_channels, out_channels);
  }
  const Shape shape = window(inputs.front()).kernel_shape(out_channels, in_channels / groups);
  const double bound = 1 / std::sqrt(shape.sample().elements());
  weight_ = &add_random_parameter("weight", shape, bound);
  if (options().bias) bias_ = &add_random_parameter("bias", {out_channels}, bound);
}

Tensor Conv::on_forward(const Tensor& x, Frame& frame) {
  frame.save({x});
  return ops::conv(x, weight_->value, bias_ != nullptr ? bias_->value : Tensor(), window(x.shape()), options().groups);
}

Tensor Conv::on_backward(const Tensor& grad, const Frame& frame) {
  const Tensor& x = frame.saved();
  const Window geometry = window(x.shape());
  weight_->accumulate(ops::conv_weight_grad(grad, x, geometry, options().groups));
  if (bias_ != nullptr) bias_->accumulate(ops::channel_sums({grad}).front());
  return ops::conv_input_grad(grad, weight_->value, geometry, options().groups);
}

}  // namespace tarn
