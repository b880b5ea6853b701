// The table of operators that become layers, and all of them that have no window.

#include <algorithm>
#include <cmath>
#include <limits>

#include "formats/onnx/translation.hpp"
#include "tarn/options.hpp"
#include "tensor/numbers.hpp"

namespace tarn::onnx {
namespace {

/// A constant that broadcasts against `x`, as one number for each channel.
std::vector<float> per_channel(Call& call, size_t index, const Flow& x) {
  const Array& array = call.array(index);
  const int64_t channels = x.shape[0];
  const int axis = array.shape().rank() - x.shape.rank();
  const bool one_each =
      axis >= 0 && axis < 2 && array.shape()[axis] == channels && array.shape().elements() == channels;
  if (!one_each && (axis > 1 || array.shape().elements() != 1)) {
    fail("a constant operand must be one number or one per channel, got {} for samples of {}", array.shape().str(),
         x.shape.str());
  }
  call.graph.spend(channels);
  return one_each ? array.to_vector() : std::vector(to_size(channels), array.to_vector().front());
}

std::vector<float> times(std::vector<float> values, double factor) {
  for (float& value : values) value *= static_cast<float>(factor);
  return values;
}

Flow with_constant(Call& call) {
  const std::string& op = call.node.op;
  const size_t index = call.is_constant(1) ? 1 : 0;
  if (op == "Div" && index == 0) fail("can only divide by a constant");
  Flow x = call.flow(1 - index);
  std::vector<float> values = per_channel(call, index, x);
  const bool shifts = op == "Add" || op == "Sub";
  if (op == "Sub" && index == 0) return call.graph.scale_and_shift(x, std::vector(values.size(), -1.F), values);
  // A lone neutral number is no weight. PyTorch leaves them after a GroupNorm that has none.
  if (call.array(index).shape().elements() == 1 && values.size() > 1 && values.front() == (shifts ? 0.F : 1.F))
    return x;
  if (shifts) return call.graph.scale_and_shift(x, {}, times(values, op == "Sub" ? -1 : 1));
  if (op == "Div") std::ranges::transform(values, values.begin(), [](float value) { return 1 / value; });
  return call.graph.scale_and_shift(x, values, {});
}

bool spreads_over(const Shape& small, const Shape& large) {
  return small == large || (small.rank() == large.rank() && small[0] == large[0] && small.elements() == small[0]);
}

Flow arithmetic(Call& call) {
  call.ignore({"broadcast"});
  if (call.is_constant(0) || call.is_constant(1)) return with_constant(call);
  if (call.node.op == "Sub" || call.node.op == "Div") fail("one of its inputs must be a constant");
  const Flow a = call.flow(0);
  const Flow b = call.flow(1);
  if (!spreads_over(a.shape, b.shape) && !spreads_over(b.shape, a.shape)) {
    fail("its inputs must have one shape, or one a single cell; got samples of {} and {}", a.shape.str(),
         b.shape.str());
  }
  std::vector inputs{a.slot, b.slot};
  if (a.shape == b.shape && b.unexpanded) {
    inputs[1] = *b.unexpanded;
  } else if (a.shape == b.shape && a.unexpanded) {
    inputs[0] = *a.unexpanded;
  }
  return call.graph.add(
      {call.node.op == "Add" ? "add" : "mul", spreads_over(a.shape, b.shape) ? b.shape : a.shape, {}, inputs});
}

Flow expand(Call& call) {
  Flow x = call.flow();
  const Ints from = call.sizes(0);
  const Ints sizes = broadcast_sizes(from, call.list(1, "shape"));
  if (sizes == from) return x;
  const Shape sample(Ints(sizes.begin() + 1, sizes.end()));
  if (sizes.front() != from.front() || !spreads_over(x.shape, sample))
    fail("can only spread a single cell over spatial axes");
  Flow y =
      call.graph.add({"upsample", sample, {{"scale_factor", per_axis({sizes.begin() + 2, sizes.end()})}}, {x.slot}});
  y.unexpanded = x.slot;
  return y;
}

Flow concat(Call& call) {
  DraftLayer layer{"concat", call.flow().shape};
  if (axis_in(call.integer("axis", 1), call.sizes(0).size()) != 1) fail("can only join channels");
  if (call.node.inputs.size() == 1) return call.flow();
  int64_t channels = 0;
  for (size_t i = 0; i < call.node.inputs.size(); ++i) {
    const Flow part = call.flow(i);
    if (part.shape.sample() != layer.shape.sample()) fail("its inputs differ in more than their channels");
    channels += part.shape[0];
    layer.inputs.push_back(part.slot);
  }
  layer.shape = layer.shape.with(0, channels);
  return call.graph.add(std::move(layer));
}

/// Gemm and MatMul.
Flow linear(Call& call) {
  call.ignore({"broadcast"});
  call.expect("transA", 0);
  const Flow x = call.flow();
  const Shape& stored = call.array(1).shape();
  if (x.shape.rank() != 1 || stored.rank() != 2) fail("can only multiply a vector per sample by a matrix");
  const bool by_rows = call.integer("transB", 0) != 0;
  const int64_t outputs = stored[by_rows ? 0 : 1];
  Array weight = call.weights(1, by_rows ? Shape{outputs, x.shape[0]} : Shape{x.shape[0], outputs});
  DraftLayer layer{"linear", {outputs}, {{"out_features", Setting(outputs)}, {"bias", Setting(false)}}, {x.slot}};
  layer.weights["weight"] = by_rows ? std::move(weight) : transposed(call.graph, weight, {1, 0});
  layer.name = call.owner_of(1);
  const Flow y = call.graph.add(std::move(layer));
  const double alpha = call.number("alpha", 1);
  const double beta = call.number("beta", 1);
  const std::vector scale(alpha == 1 ? 0 : to_size(outputs), static_cast<float>(alpha));
  return call.graph.scale_and_shift(y, scale,
                                    call.has(2) ? times(per_channel(call, 2, y), beta) : std::vector<float>());
}

/// Before operator set 7, a node is in training mode unless it says otherwise.
bool is_training(Call& call) {
  return call.integer("training_mode", 0) != 0 || call.integer("is_test", call.graph.model.opset < 7 ? 0 : 1) == 0;
}

Flow batch_norm(Call& call) {
  if (is_training(call) || call.node.outputs.size() > 1) fail("is in training mode. Export the model after eval().");
  call.expect("spatial", 1);
  const Flow x = call.flow();
  DraftLayer layer{"batch_norm",
                   x.shape,
                   {{"eps", Setting(call.number("epsilon", 1e-5))},
                    {"momentum", Setting(shortest(1 - call.number("momentum", 0.9)))}},
                   {x.slot}};
  for (size_t input = 1; const char* name : {"weight", "bias", "running_mean", "running_var"}) {
    layer.weights[name] = call.weights(input++, {x.shape[0]});
  }
  layer.name = call.owner_of(1);
  return call.graph.add(std::move(layer));
}

// PyTorch writes GroupNorm as this operator on samples reshaped to [groups, rest], which is why it looks through a
// pending Reshape. The Mul and the Add that follow become the layer's weights.
Flow instance_norm(Call& call) {
  const Flow seen = call.graph.view(call.input(0));
  const int64_t groups = seen.shape[0];
  const size_t slot = !seen.pad && call.graph.draft[seen.slot].shape[0] % groups == 0 ? seen.slot : call.flow().slot;
  const Shape shape = call.graph.draft[slot].shape;
  const std::vector<float> scale = call.weights(1, {groups}).to_vector();
  const std::vector<float> shift = call.weights(2, {groups}).to_vector();
  const Setting::Table options{
      {"num_groups", Setting(groups)}, {"eps", Setting(call.number("epsilon", 1e-5))}, {"affine", Setting(false)}};
  Flow y = call.graph.add({"group_norm", shape, options, {slot}, {}, call.owner_of(1)});
  const bool neutral = std::ranges::count(scale, 1) == groups && std::ranges::count(shift, 0) == groups;
  if (!neutral || !call.owner_of(1).empty()) {
    call.graph.spend(2 * shape[0]);
    const auto spread = [&](const std::vector<float>& values) {
      std::vector<float> each;
      for (const float value : values) each.insert(each.end(), to_size(shape[0] / groups), value);
      return each;
    };
    y = call.graph.scale_and_shift(y, spread(scale), spread(shift));
  }
  y.shape = seen.shape;
  return y;
}

Flow lrn(Call& call) {
  const int64_t size = call.integer("size", 0);
  if (size % 2 == 0) fail("an even size is not supported");
  return call.apply(call.flow(), "lrn",
                    {{"size", Setting(size)},
                     {"alpha", Setting(call.number("alpha", 1e-4))},
                     {"beta", Setting(call.number("beta", 0.75))},
                     {"k", Setting(call.number("bias", 1))}});
}

Flow clip(Call& call) {
  const double largest = shortest(std::numeric_limits<float>::max());
  const double low = std::max(call.number(1, "min", -largest), -largest);
  const double high = std::min(call.number(2, "max", largest), largest);
  if (low == 0 && high == largest) return call.apply(call.flow(), "relu");
  if (low == 0 && high == 6) return call.apply(call.flow(), "relu6");
  if (low >= high) fail("min must be below max");
  return call.apply(call.flow(), "hardtanh", {{"min_val", Setting(low)}, {"max_val", Setting(high)}});
}

Flow hard_sigmoid(Call& call) {
  const bool usual = std::abs(call.number("alpha", 0.2) * 6 - 1) < 1e-6;
  if (call.number("beta", 0.5) != 0.5 || !usual) fail("only alpha = 1/6 with beta = 0.5 is supported");
  return call.apply(call.flow(), "hardsigmoid");
}

Flow gelu(Call& call) {
  if (call.word("approximate", "none") != "none") fail("only the exact form is supported, not the approximation");
  return call.apply(call.flow(), "gelu");
}

Flow softmax(Call& call) {
  const Flow x = call.flow();
  // Before operator set 13, it spans the axis and all that follow.
  const bool spans = call.graph.model.opset < 13;
  if (axis_in(call.integer("axis", spans ? 1 : -1), call.sizes(0).size()) != 1) fail("must run over the channels");
  const bool flattens = spans && x.shape.rank() > 1;
  Flow y = call.apply(flattens ? call.graph.add({"flatten", {x.shape.elements()}, {}, {x.slot}}) : x,
                      call.node.op == "Softmax" ? "softmax" : "log_softmax");
  y.shape = x.shape;
  return y;
}

Flow dropout(Call& call) {
  if (is_training(call) || (call.has(2) && call.number(2, "training_mode", 0) != 0)) {
    fail("is in training mode. Export the model after eval().");
  }
  call.ignore({"seed"});
  return call.apply(call.flow(), "dropout", {{"p", Setting(call.number(1, "ratio", 0.5))}});
}

// No layer is added until one needs the new shape, so that reshapes which undo each other leave nothing.
Flow reshape(Call& call) {
  const Ints sizes = reshaped_sizes(call);
  if (sizes.size() < 2 || sizes.front() != call.graph.batch)
    fail("must keep the batch as the first of two or more axes");
  Flow x = call.graph.view(call.input(0));
  if (x.pad) x = call.flow();
  return {x.slot, Shape(std::span(sizes).subspan(1)), x.exclusive};
}

Flow identity(Call& call) { return call.graph.view(call.input(0)); }

Flow cast(Call& call) {
  const DType dtype = cast_target(call);
  if (dtype != DType::Float32) fail("a model computes in float32, not {}", name_of(dtype));
  return identity(call);
}

}  // namespace

const Operators& layer_operators() {
  static const Operators operators{
      {"Add", arithmetic},
      {"AveragePool", import_pool},
      {"BatchNormalization", batch_norm},
      {"Cast", cast},
      {"CastLike", cast},
      {"Clip", clip},
      {"Concat", concat},
      {"Conv", import_conv},
      {"Div", arithmetic},
      {"Dropout", dropout},
      {"Expand", expand},
      {"Flatten", reshape},
      {"Gelu", gelu},
      {"Gemm", linear},
      {"GlobalAveragePool", import_global_pool},
      {"GlobalLpPool", import_global_pool},
      {"GlobalMaxPool", import_global_pool},
      {"HardSigmoid", hard_sigmoid},
      {"HardSwish", [](Call& call) { return call.apply(call.flow(), "hardswish"); }},
      {"Identity", identity},
      {"InstanceNormalization", instance_norm},
      {"LRN", lrn},
      {"LeakyRelu",
       [](Call& call) {
         return call.apply(call.flow(), "leaky_relu", {{"negative_slope", Setting(call.number("alpha", 0.01))}});
       }},
      {"LogSoftmax", softmax},
      {"LpPool", import_pool},
      {"MatMul", linear},
      {"MaxPool", import_pool},
      {"Mul", arithmetic},
      {"Pad", import_pad},
      {"ReduceMax", import_reduce},
      {"ReduceMean", import_reduce},
      {"Relu", [](Call& call) { return call.apply(call.flow(), "relu"); }},
      {"Reshape", reshape},
      {"Resize", import_resize},
      {"Sigmoid", [](Call& call) { return call.apply(call.flow(), "sigmoid"); }},
      {"Softmax", softmax},
      {"Squeeze", reshape},
      {"Sub", arithmetic},
      {"Tanh", [](Call& call) { return call.apply(call.flow(), "tanh"); }},
      {"Unsqueeze", reshape},
      {"Upsample", import_resize},
  };
  return operators;
}

}  // namespace tarn::onnx
