// The layers that reshape, cut, reduce or join tensors.

#include "tarn/layers.hpp"
#include "tensor/fail.hpp"

namespace tarn {
namespace {

void expect_several(const Tensors& inputs) {
  if (inputs.size() < 2) fail(R"(needs two or more inputs. List them, as in inputs = ["a", "b"].)");
}

Option& declare_dim(int64_t& dim, Schema& schema) {
  return schema.add("dim", dim, "The axis, where 1 is the channels").at_least(1).below(Shape::kMaxRank);
}

}  // namespace

Tensor Flatten::on_forward(const Tensor& x, Frame& /*frame*/) { return flatten(x); }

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
  schema.add("start", start, "The first entry to keep").at_least(0).at_most(Shape::kMaxElements);
  schema.add("length", length, "How many to keep").required().at_least(1);
  declare_dim(dim, schema);
  schema.add("step", step, "The distance between them").at_least(-Shape::kMaxElements).at_most(Shape::kMaxElements);
}

Tensor Narrow::on_forward(const Tensor& x, Frame& /*frame*/) {
  const auto [start, length, dim, step] = options();
  return ops::slice(x, static_cast<int>(dim), start, length, step);
}

void GatherOptions::declare(Schema& schema) {
  schema.add("indices", indices, "The entries to take, in order").required().at_least(0);
  declare_dim(dim, schema);
  schema.add("terms", terms, "How many of them add up to each entry of the output").at_least(1);
  schema.add("weights", weights, "A factor for each index; 1 by default");
}

Tensor Gather::on_forward(const Tensor& x, Frame& /*frame*/) {
  return ops::gather(x, static_cast<int>(options().dim), options().indices, options().terms, options().weights);
}

Tensor Expand::on_forward(const Tensor& x, Frame& /*frame*/) {
  return ops::expand(x, Shape(options().shape).batched(x.shape().batch()));
}

void ReduceOptions::declare(Schema& schema) {
  schema.add("dims", dims, "The axes, where 1 is the channels").required().at_least(1).below(Shape::kMaxRank);
  schema.add("mode", mode, "What to take along them").one_of({"mean", "sum", "max"});
}

Tensor Reduce::on_forward(const Tensor& x, Frame& /*frame*/) {
  const ops::Axes axes(options().dims.begin(), options().dims.end());
  if (options().mode == "max") return ops::max(x, axes);
  return options().mode == "sum" ? ops::sum(x, axes) : ops::mean(x, axes);
}

void ConstantOptions::declare(Schema& schema) {
  schema.add("shape", shape, "One sample's shape, channels first").required().at_least(1);
  schema.add("init", init, "Its value until weights are loaded");
  schema.add("learned", learned, "Whether training changes it. Its parameter is then `weight`, not `value`");
}

void Constant::on_build(const Shapes& /*inputs*/) {
  const auto& [shape, init, learned] = options();
  Parameter& parameter = add_parameter(learned ? "weight" : "value", Shape(shape).batched(1), init,
                                       learned ? Parameter::Role::Weight : Parameter::Role::Statistic);
  parameter.frozen = !learned;
  weight_ = parameter.value;
}

Tensor Constant::on_forward(const Tensor& x, Frame& /*frame*/) {
  return ops::expand(weight_, weight_.shape().with(0, x.shape().batch()));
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
