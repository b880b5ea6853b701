// The layers that reshape or join tensors.

#include "tarn/layers.hpp"
#include "tensor/fail.hpp"

namespace tarn {
namespace {

void expect_several(const Tensors& inputs) {
  if (inputs.size() < 2) fail(R"(needs two or more inputs. List them, as in inputs = ["a", "b"].)");
}

/// The gradient of an input, summed over the cells if the input was spread over them.
Tensor gathered(const Tensor& grad, const Shape& input) {
  if (grad.shape() == input) return grad;
  return ops::avg_pool(grad, pooling_window({.output_size = 1}, grad.shape()), {.fixed = 1});
}

}  // namespace

Tensor Flatten::on_forward(const Tensor& x, Frame& /*frame*/) {
  return ops::reshape(x, {x.shape().batch(), x.shape().sample().elements()});
}

Tensor Flatten::on_backward(const Tensor& grad, const Frame& frame) {
  return ops::reshape(grad, frame.input_shapes().front());
}

void ReshapeOptions::declare(Schema& schema) {
  schema.add("shape", shape, "One sample's new shape, channels first").required().at_least(1);
}

Tensor Reshape::on_forward(const Tensor& x, Frame& /*frame*/) {
  return ops::reshape(x, Shape(options().shape).batched(x.shape().batch()));
}

Tensor Reshape::on_backward(const Tensor& grad, const Frame& frame) {
  return ops::reshape(grad, frame.input_shapes().front());
}

Tensors Add::on_forward_all(const Tensors& inputs, Frame& /*frame*/) {
  expect_several(inputs);
  Tensor total = inputs.front();
  for (size_t i = 1; i < inputs.size(); ++i) total = ops::map(total + inputs[i]);
  return {total};
}

Tensors Add::on_backward_all(const Tensor& grad, const Frame& frame) {
  Tensors grads;
  for (const Shape& input : frame.input_shapes()) grads.push_back(gathered(grad, input));
  return grads;
}

Tensors Mul::on_forward_all(const Tensors& inputs, Frame& frame) {
  expect_several(inputs);
  frame.save(inputs);
  Tensor product = inputs.front();
  for (size_t i = 1; i < inputs.size(); ++i) product = ops::map(product * inputs[i]);
  return {product};
}

Tensors Mul::on_backward_all(const Tensor& grad, const Frame& frame) {
  const Shapes& shapes = frame.input_shapes();
  Tensors grads;
  for (size_t i = 0; i < shapes.size(); ++i) {
    Tensor product = grad;
    for (size_t other = 0; other < shapes.size(); ++other) {
      if (other != i) product = ops::map(product * frame.saved(other));
    }
    grads.push_back(gathered(product, shapes[i]));
  }
  return grads;
}

Tensors Concat::on_forward_all(const Tensors& inputs, Frame& /*frame*/) {
  expect_several(inputs);
  return {ops::concat(inputs)};
}

Tensors Concat::on_backward_all(const Tensor& grad, const Frame& frame) {
  Tensors grads;
  int64_t first = 0;
  for (const Shape& input : frame.input_shapes()) {
    grads.push_back(ops::slice_channels(grad, first, input.channels()));
    first += input.channels();
  }
  return grads;
}

}  // namespace tarn
