// The operators that reorder, cut, join, repeat or reduce a tensor.

#include <algorithm>

#include "formats/onnx/translation.hpp"
#include "tarn/options.hpp"
#include "tensor/numbers.hpp"

namespace tarn::onnx {
namespace {

/// `x` in a layer that has this axis, also if its size is 1.
Variable with_axis(Builder& graph, const Variable& x, size_t axis) {
  if (x.axes[axis] != Variable::kNoAxis) return x;
  Ints order = x.order();
  order.push_back(static_cast<int64_t>(axis));
  return graph.arranged(x, order);
}

Variable slice(Call& call) {
  Variable x = call.variable();
  for (const Cut& cut : cuts_of(call)) x = narrowed(call.graph, x, cut);
  return x;
}

Variable gather(Call& call) {
  const auto [axis, indices, sizes] = selection_of(call);
  const bool takes_all = std::ssize(indices) == call.sizes(0)[axis] && indices == axes_from(0, indices.size());
  const Variable y = takes_all             ? call.variable()
                     : indices.size() == 1 ? narrowed(call.graph, call.variable(), {axis, indices.front(), 1})
                                           : gathered(call.graph, call.variable(), axis, indices);
  return call.array(1).shape().rank() == 1 ? y : call.graph.reshaped(y, sizes);
}

Variable concat(Call& call) {
  const size_t axis = call.axis(1);
  std::vector<Variable> parts = call.variables();
  if (std::ranges::count(parts, parts.front().rank(), &Variable::rank) != std::ssize(parts))
    fail("its inputs differ in rank");
  for (const Variable& part : parts) part.expect_no_batch(axis);
  align(call.graph, parts);
  if (parts.size() == 1) return parts.front();
  const Variable lead =
      call.graph.with_channels(std::ranges::max(parts, {}, [](const Variable& x) { return x.shape.elements(); }), axis);
  ImportedLayer layer{"concat", lead.shape.with(0, 0)};
  for (const Variable& part : parts) {
    Ints sizes = part.sizes();
    layer.shape = layer.shape.with(0, layer.shape[0] + std::exchange(sizes[axis], lead.shape[0]));
    if (sizes != lead.sizes()) fail("its inputs differ in more than the axis that it joins");
    layer.inputs.push_back(call.graph.arranged(part, lead.order()).slot);
  }
  return call.graph.add(std::move(layer), lead);
}

/// `sizes` hold the batch, which a constant gains here.
Variable spread(Builder& graph, Variable x, Ints sizes) {
  x = x.with_rank(sizes.size());
  for (size_t axis = 0; axis < sizes.size() && !x.batch && graph.batch == Builder::kOpenBatch; ++axis) {
    if (sizes[axis] % graph.batch == 0) x.batch = BatchPlace{axis};
  }
  if (x.batch) sizes[x.batch->axis] /= graph.batch;
  if (x.batch && sizes[x.batch->axis] != x.sizes()[x.batch->axis]) fail("repeats the batch");
  return expanded(graph, x, sizes);
}

Variable expand(Call& call) { return spread(call.graph, call.variable(), repeated_sizes(call)); }

Variable filled_batch(Call& call) {
  const Constant value{std::make_shared<Array>(fill_value(call))};
  return spread(call.graph, call.graph.constant(value), call.list(0, "shape"));
}

Variable tile(Call& call) {
  Variable x = call.variable();
  const Ints from = call.sizes(0);
  const Ints sizes = repeated_sizes(call);
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    if (from[axis] == 1 || from[axis] == sizes[axis]) continue;
    call.graph.spend(sizes[axis]);
    Ints indices = axes_from(0, to_size(sizes[axis]));
    for (int64_t& index : indices) index %= from[axis];
    x = gathered(call.graph, x, axis, indices);
  }
  return spread(call.graph, x, sizes);
}

/// DepthToSpace and SpaceToDepth.
Variable shuffle(Call& call) {
  const Ints from = call.sizes(0);
  const int64_t block = call.integer("blocksize", 0);
  const bool deepens = call.node.op == "SpaceToDepth";
  if (from.size() != 4 || block < 1 || block > 1024 ||
      (deepens ? from[2] % block + from[3] % block : from[1] % (block * block)) != 0) {
    fail("blocksize = {} does not fit its input", block);
  }
  const Variable x = call.graph.as_samples(call.variable());
  const auto through = [&](const Ints& apart, const Ints& order, const Ints& to) {
    return call.graph.reshaped(call.graph.reshaped(x, apart).transposed(order), to);
  };
  if (deepens) {
    return through({from[0], from[1], from[2] / block, block, from[3] / block, block}, {0, 3, 5, 1, 2, 4},
                   {from[0], from[1] * block * block, from[2] / block, from[3] / block});
  }
  const Shape to{from[1] / block / block, from[2] * block, from[3] * block};
  if (call.word("mode", "DCR") == "CRD")
    return call.graph.apply(x, "pixel_shuffle", {{"upscale_factor", Setting(block)}}, to);
  return through({from[0], block, block, to[0], from[2], from[3]}, {0, 3, 4, 1, 5, 2}, sizes_of(from[0], to));
}

/// `before` and `after` are formulas for each element, or null.
Variable reduce(Call& call, const std::string& mode, const char* before = nullptr, const char* after = nullptr) {
  Variable x = before != nullptr ? formula(call.graph, before, {call.variable()}) : call.variable();
  const auto axes = reduced_axes(call);
  Ints dims;
  Shape shape = x.shape;
  for (const size_t axis : axes) {
    x.expect_no_batch(axis);
    if (x.axes[axis] == Variable::kNoAxis) continue;
    dims.push_back(x.axes[axis] + 1);
    shape = shape.with(static_cast<int>(x.axes[axis]), 1);
  }
  std::ranges::sort(dims);
  if (mode != "sum" && !dims.empty() && shape.rank() <= 4 && dims == axes_from(2, to_size(shape.rank()) + 1)) {
    x = call.graph.apply(x, mode == "max" ? "max_pool" : "avg_pool", {{"output_size", per_axis({1})}}, shape);
  } else if (!dims.empty()) {
    x = call.graph.apply(x, "reduce", {{"dims", encode(dims)}, {"mode", Setting(mode)}}, shape);
  }
  if (after != nullptr) x = formula(call.graph, after, {x});
  if (call.integer("keepdims", 1) != 0) return x;
  for (const size_t axis : axes) {
    x.axes.erase(x.axes.begin() + static_cast<int64_t>(axis));
    if (x.batch && x.batch->axis > axis) --x.batch->axis;
  }
  return x;
}

Variable reshape(Call& call) { return call.graph.reshaped(call.variable(), reshaped_sizes(call)); }

}  // namespace

Variable expanded(Builder& graph, const Variable& x, const Ints& sizes) {
  if (sizes == x.sizes()) return x;
  Variable y = x;
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    if (sizes[axis] != 1) y = with_axis(graph, y, axis);
  }
  Shape shape = y.shape;
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    if (sizes[axis] != 1) shape = shape.with(static_cast<int>(y.axes[axis]), sizes[axis]);
  }
  return graph.apply(y, "expand", {{"shape", encode(sizes_of(shape))}}, shape);
}

Variable narrowed(Builder& graph, Variable x, const Cut& cut) {
  if (cut.count == graph.sizes(x)[cut.axis] && (cut.step == 1 || cut.count == 1)) return x;
  x.expect_no_batch(cut.axis);
  if (cut.count == 0) fail("its result is empty");
  return graph.apply(x, "narrow",
                     {{"start", Setting(cut.first)},
                      {"length", Setting(cut.count)},
                      {"dim", Setting(x.axes[cut.axis] + 1)},
                      {"step", Setting(cut.step)}},
                     x.resized(cut.axis, cut.count));
}

Variable gathered(Builder& graph, const Variable& x, size_t axis, const Ints& indices, int64_t terms,
                  const std::vector<double>& weights) {
  x.expect_no_batch(axis);
  const Variable y = with_axis(graph, x, axis);
  Setting::Table options{{"indices", encode(indices)}, {"dim", Setting(y.axes[axis] + 1)}, {"terms", Setting(terms)}};
  if (!weights.empty()) options.push_back({"weights", encode(weights)});
  return graph.apply(y, "gather", options, y.resized(axis, std::ssize(indices) / terms));
}

Operators movement_operators() {
  return {
      {"Concat", concat},
      {"ConstantOfShape", filled_batch},
      {"DepthToSpace", shuffle},
      {"Expand", expand},
      {"Flatten", reshape},
      {"Gather", gather},
      {"ReduceL1", [](Call& call) { return reduce(call, "sum", "abs({0})"); }},
      // As in PyTorch, zeros get no gradient, where the root's is infinite.
      {"ReduceL2",
       [](Call& call) { return reduce(call, "sum", "{0} * {0}", "where({0}, sqrt(where({0}, {0}, 1)), 0)"); }},
      {"ReduceMax", [](Call& call) { return reduce(call, "max"); }},
      {"ReduceMean", [](Call& call) { return reduce(call, "mean"); }},
      {"ReduceMin", [](Call& call) { return reduce(call, "max", "-{0}", "-{0}"); }},
      {"ReduceSum", [](Call& call) { return reduce(call, "sum"); }},
      {"ReduceSumSquare", [](Call& call) { return reduce(call, "sum", "{0} * {0}"); }},
      {"Reshape", reshape},
      {"Slice", slice},
      {"SpaceToDepth", shuffle},
      {"Split", slice},
      {"Squeeze", reshape},
      {"Tile", tile},
      {"Transpose", [](Call& call) { return call.variable().transposed(transposition(call)); }},
      {"Unsqueeze", reshape},
  };
}

}  // namespace tarn::onnx
