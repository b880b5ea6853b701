// Gemm and MatMul.

#include <algorithm>

#include "formats/onnx/translation.hpp"
#include "tensor/numbers.hpp"

namespace tarn::onnx {
namespace {

/// `x` times a constant matrix that holds a row for each output. With spatial axes, that is a 1x1 convolution.
Variable projected(Builder& graph, Variable x, const Array& weight, const std::string& name) {
  const size_t last = x.rank() - 1;
  x.expect_no_batch(last);
  const int64_t outputs = weight.shape()[0];
  if (x.sizes()[last] != weight.shape()[1])
    fail("a matrix of {} rows does not fit rows of {}", weight.shape()[1], x.sizes()[last]);
  x = graph.with_channels(x, last);
  Ints whole = graph.sizes(x);
  whole.back() = outputs;
  const bool is_spatial = x.shape.elements() > x.shape[0];
  const bool is_too_deep = x.shape.rank() > 4;
  if (is_too_deep)
    x = graph.with_channels(graph.reshaped(x, {product_of(std::span(whole).first(last)), x.shape[0]}), 1);
  if (!is_spatial) x = graph.arranged(x, {x.order().front()});
  Ints kernel = sizes_of(weight.shape());
  kernel.resize(to_size(x.shape.rank()) + 1, 1);
  ImportedLayer layer{is_spatial ? "conv" : "linear",
                      x.shape.with(0, outputs),
                      {{is_spatial ? "out_channels" : "out_features", Setting(outputs)}, {"bias", Setting(false)}},
                      {x.slot},
                      {{"weight", Array(Shape(kernel), weight.dtype(), weight.bytes())}},
                      name};
  if (is_spatial) layer.options.push_back({"kernel_size", per_axis({1})});
  const Variable y = graph.add(std::move(layer), x);
  return is_too_deep ? graph.reshaped(y, whole) : y;
}

Variable multiplied(Builder& graph, Variable a, Variable b) {
  const size_t rank = std::max(a.rank(), b.rank());
  const size_t rows = rank - 2;
  a = a.with_rank(rank);
  b = b.with_rank(rank);
  if (a.sizes().back() != b.sizes()[rows])
    fail("a matrix of {} rows does not fit rows of {}", b.sizes()[rows], a.sizes().back());
  for (const size_t axis : {rows, rows + 1}) {
    a.expect_no_batch(axis);
    b.expect_no_batch(axis);
  }
  std::vector factors{a, b};
  align(graph, factors);
  const auto leading = [&](const Variable& x) {
    Ints sizes = x.sizes();
    sizes.resize(rows);
    return sizes;
  };
  const Ints stack = broadcast_sizes(leading(factors[0]), leading(factors[1]));
  Ints order = axes_from(0, rank);
  std::erase_if(order, [&](int64_t axis) { return to_size(axis) < rows && stack[to_size(axis)] == 1; });
  ImportedLayer layer{"matmul", {}};
  for (const char* option : {"transpose_a", "transpose_b"}) {
    Variable& x = factors[layer.inputs.size()];
    Ints sizes = x.sizes();
    std::ranges::copy(stack, sizes.begin());
    x = expanded(graph, x, sizes);
    const bool is_turned = x.axes[rows] > x.axes[rows + 1];
    Ints own = order;
    if (is_turned) std::swap(own.back(), own[own.size() - 2]);
    layer.inputs.push_back(graph.arranged(x, own).slot);
    layer.options.push_back({option, Setting(is_turned)});
  }
  const Variable like = graph.arranged(factors[0], order);
  layer.shape = like.resized(rows + 1, b.sizes().back());
  return graph.add(std::move(layer), like);
}

Variable scaled(Builder& graph, const Variable& x, double factor) {
  return factor == 1 ? x : formula(graph, fmt::format("{{0}} * {}", factor), {x});
}

Variable matrix_product(Call& call) {
  call.ignore({"broadcast"});
  if (call.sizes(0).size() < 2 || call.sizes(1).size() < 2) fail("its inputs must be matrices, not vectors");
  const auto factor = [&](size_t index, const char* turned) {
    return call.integer(turned, 0) != 0 ? call.variable(index).transposed({1, 0}) : call.variable(index);
  };
  Variable y;
  if (call.is_constant(1) && call.sizes(1).size() == 2) {
    const Array stored = call.weights(1, call.array(1).shape());
    y = projected(call.graph, factor(0, "transA"),
                  call.integer("transB", 0) != 0 ? stored : transposed(call.graph, stored, {1, 0}),
                  owner_of(call.constant(1).name));
  } else {
    y = multiplied(call.graph, factor(0, "transA"), factor(1, "transB"));
  }
  y = scaled(call.graph, y, call.number("alpha", 1));
  const double beta = call.number("beta", 1);
  return call.has(2) ? arithmetic(call.graph, "add", y, scaled(call.graph, call.variable(2), beta)) : y;
}

}  // namespace

Operators product_operators() { return {{"Gemm", matrix_product}, {"MatMul", matrix_product}}; }

}  // namespace tarn::onnx
