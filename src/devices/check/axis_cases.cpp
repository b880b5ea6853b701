// The operations that take any axes.

#include <fmt/core.h>

#include "devices/check/cases.hpp"
#include "graph/composite_ops.hpp"
#include "graph/shape_rules.hpp"
#include "tarn/autograd.hpp"

namespace tarn::check {
namespace {

Tensors reductions(Inputs& inputs, const Shape& shape) {
  const Tensor x = inputs.random(shape);
  return {ops::sum(x, {1}), ops::sum(x, {2, 3}), ops::sum(x, {0, 3}), ops::max(x, {2}),
          ops::max(inputs.random(shape, Fill::Special), {1})};
}

Tensors rearrangements(Inputs& inputs, const Shape& shape) {
  const Tensor x = inputs.random(shape);
  return {ops::permute(x, {0, 3, 1, 2}), ops::permute(x, {2, 0, 3, 1}),
          ops::reshape(x, {shape[0] * shape[1], shape[2], shape[3]}), ops::map(x * inputs.random(shape.with(1, 1)))};
}

Tensors resamplings(Inputs& inputs, const Shape& shape) {
  const Tensor x = inputs.random(shape);
  return {ops::pad(x, 2, {2, -1}, ops::PadMode::Constant, 0.5), ops::resize(x, 3, 11, {.linear = true}),
          ops::gather(x, 1, {shape[1] - 1, 0, 0}), ops::slice(x, 0, 2, 2, -2)};
}

Tensors lookups(Inputs& inputs, const Shape& shape) {
  const Tensor indices = inputs.of(Array({2, 4}, std::vector<float>{2, 0, 2, 1, 3, -1, 0.5, 2}));
  const Tensor table = inputs.random({3, shape[1]});
  const Tensor whole = cast(inputs.random(shape, Fill::Ties, DType::Float32, 0.75), DType::Int32);
  return {embedding(indices, table),
          index_select(inputs.random(shape), 0, inputs.of(Array({4}, std::vector<int32_t>{1, 1, 2, 0}))),
          ops::emit_one(op::LookupGrad{}, {inputs.random({2, shape[1], 4}), indices}, table.shape()),
          whole,
          cast(whole, DType::Float32),
          cast(inputs.random(shape, Fill::Special), DType::Int32),
          argmax(inputs.random(shape, Fill::Special), 2)};
}

Tensors batched_products(Inputs& inputs) {
  const Tensor a = inputs.random({3, 19, 7});
  const Tensor b = inputs.random({3, 7, 33});
  const Tensor c = ops::matmul(a, b);
  return {c, ops::matmul(a, c, {.a = true}), ops::matmul(c, b, {.b = true}), ops::matmul(b, a, {true, true})};
}

/// A composite function's result, and the gradients of its operands.
Tensors with_gradients(Inputs& inputs, const Tensors& operands, const std::function<Tensor()>& function) {
  Tensor y;
  Tensors results = grad(operands, [&] {
    y = function();
    return ops::sum(y * inputs.random(y.shape()));
  });
  results.push_back(y);
  return results;
}

Tensors layer_norm_passes(Inputs& inputs, const Shape& shape) {
  const Tensors operands{inputs.random(shape, Fill::Normal, DType::Float32, 1, 5), inputs.random({shape.channels()}),
                         inputs.random({shape.channels()})};
  return with_gradients(inputs, operands, [&] { return ops::layer_norm(operands[0], operands[1], operands[2], 1e-3); });
}

Tensors attention_passes(Inputs& inputs, const Shape& shape, int64_t heads) {
  const Tensor x = inputs.random(shape);
  return with_gradients(inputs, {x}, [&] { return ops::self_attention(x, heads); });
}

Tensors position_losses(Inputs& inputs) {
  const Tensor classes = inputs.of(Array({2, 2, 3}, std::vector<int32_t>{0, 1, 255, 2, 2, 0, 255, 255, 1, 0, 2, 1}));
  const Tensor logits = inputs.random({2, 3, 2, 3});
  const auto [losses, grad, weights] = ops::cross_entropy(logits, classes, inputs.random({3}, Fill::Unit), 0.1, 1, 255);
  return {losses, grad, weights, ops::one_hot(classes, logits.shape(), 255)};
}

}  // namespace

void add_axis_cases(Cases& cases) {
  for (const Shape& shape : {Shape{3, 1, 9, 8}, Shape{3, 19, 9, 8}}) {
    const auto add = [&](std::string_view name, Tensors (*body)(Inputs&, const Shape&)) {
      cases.push_back({fmt::format("{} {}", name, shape.str()), [=](Inputs& inputs) { return body(inputs, shape); }});
    };
    add("reduce", reductions);
    add("rearrange", rearrangements);
    add("resample", resamplings);
    add("lookup", lookups);
  }
  for (const Shape& shape : {Shape{5, 3}, Shape{2, 43, 19, 15}})
    cases.push_back({"layer_norm " + shape.str(), [=](Inputs& inputs) { return layer_norm_passes(inputs, shape); }});
  cases.push_back({"attention", [](Inputs& inputs) { return attention_passes(inputs, {3, 45, 7}, 3); }});
  cases.push_back({"attention in blocks", [](Inputs& inputs) { return attention_passes(inputs, {1, 390, 301}, 2); }});
  cases.push_back({"batch_matmul", batched_products});
  cases.push_back({"cross_entropy over positions", position_losses});
}

}  // namespace tarn::check
