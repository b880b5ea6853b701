// The layers that reshape or join tensors.

#include "tarn/layers.hpp"
#include "tensor/fail.hpp"

namespace tarn {
namespace {

void expect_several(const Tensors& inputs) {
  if (inputs.size() < 2) fail(R"(needs two or more inputs. List them, as in inputs = ["a", "b"].)");
}

}  // namespace

Tensor Flatten::on_forward(const Tensor& x, Frame& /*frame*/) {
  return ops::reshape(x, {x.shape().batch(), x.shape().sample().elements()});
}

void ReshapeOptions::declare(Schema& schema) {
  schema.add("shape", shape, "One sample's new shape, channels first").required().at_least(1);
}

Tensor Reshape::on_forward(const Tensor& x, Frame& /*frame*/) {
  return ops::reshape(x, Shape(options().shape).batched(x.shape().batch()));
}

void PermuteOptions::declare(Schema& schema) {
  schema.add("dims", dims, "For each axis of the output, that of the input. The batch, 0, stays first")
      .required()
      .at_least(0)
      .below(Shape::kMaxRank);
}

Tensor Permute::on_forward(const Tensor& x, Frame& /*frame*/) {
  if (options().dims.empty() || options().dims.front() != 0) fail("dims must start with 0, the batch");
  return ops::permute(x, {options().dims.begin(), options().dims.end()});
}

void NarrowOptions::declare(Schema& schema) {
  schema.add("start", start, "The first channel to keep").at_least(0);
  schema.add("length", length, "How many channels to keep").required().at_least(1);
}

Tensor Narrow::on_forward(const Tensor& x, Frame& /*frame*/) {
  return ops::slice_channels(x, options().start, options().length);
}

Tensors Add::on_forward_all(const Tensors& inputs, Frame& /*frame*/) {
  expect_several(inputs);
  Tensor total = inputs.front();
  for (size_t i = 1; i < inputs.size(); ++i) total = ops::map(total + inputs[i]);
  return {total};
}

Tensors Sub::on_forward_all(const Tensors& inputs, Frame& /*frame*/) {
  expect_several(inputs);
  if (inputs.size() > 2) fail("takes two inputs, got {}", inputs.size());
  return {ops::map(inputs[0] - inputs[1])};
}

Tensors Mul::on_forward_all(const Tensors& inputs, Frame& /*frame*/) {
  expect_several(inputs);
  Tensor product = inputs.front();
  for (size_t i = 1; i < inputs.size(); ++i) product = ops::map(product * inputs[i]);
  return {product};
}

Tensors Concat::on_forward_all(const Tensors& inputs, Frame& /*frame*/) {
  expect_several(inputs);
  return {ops::concat(inputs)};
}

}  // namespace tarn
