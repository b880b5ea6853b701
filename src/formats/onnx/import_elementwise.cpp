// The operators that work on each element, and their broadcasting.

#include <algorithm>
#include <cmath>
#include <limits>

#include "formats/onnx/translation.hpp"
#include "formats/tracing/trace.hpp"
#include "tensor/numbers.hpp"

namespace tarn::onnx {
namespace {

/// A graph for a fixed batch may hold a copy of a constant for each sample.
Variable share_of_one_sample(Builder& graph, const Variable& x, const BatchPlace& place) {
  const Variable plain = graph.arranged(x, axes_from(0, x.rank()));
  Ints sizes = x.sizes();
  const Array* all = graph.values_of(plain);
  if (all == nullptr || sizes[place.axis] % (place.inner * graph.batch) != 0) fail("its inputs differ in their batch");
  const auto run = to_size(place.inner * product_of(std::span(sizes).subspan(place.axis + 1)));
  std::vector<float> values;
  for (auto rest = all->values<float>(); !rest.empty();) {
    const auto first = rest.first(run);
    values.insert(values.end(), first.begin(), first.end());
    for (int64_t sample = 0; sample < graph.batch; ++sample, rest = rest.subspan(run)) {
      if (!std::ranges::equal(first, rest.first(run)))
        fail("a constant differs from one sample of the batch to the next");
    }
  }
  sizes[place.axis] /= graph.batch;
  const ImportedLayer& layer = graph.layer_of(plain);
  const std::string name = layer.name + "." + layer.weights.begin()->first;
  return graph.constant({std::make_shared<Array>(Shape(sizes), values), name});
}

/// Adds a layer on aligned operands. It takes the order of the axes from the largest and latest of them.
Variable broadcasting_layer(Builder& graph, ImportedLayer layer, std::vector<Variable> operands) {
  Ints sizes;
  for (const Variable& operand : operands) sizes = broadcast_sizes(sizes, operand.sizes());
  const auto claim = [&](const Variable& x) {
    return std::tuple(x.shape.elements(), graph.values_of(x) == nullptr, x.slot);
  };
  Ints order = std::ranges::max(operands, {}, claim).order();
  for (const int64_t axis : axes_from(0, sizes.size())) {
    if (sizes[to_size(axis)] > 1 && std::ranges::count(order, axis) == 0) order.push_back(axis);
  }
  Ints shape;
  for (Variable& operand : operands) {
    operand = graph.arranged(operand, order);
    shape = broadcast_sizes(shape, sizes_of(operand.shape));
    layer.inputs.push_back(operand.slot);
  }
  layer.shape = Shape(shape);
  // The layer spreads a small operand itself, as long as another has the whole shape.
  const auto is_whole = [&](size_t slot) { return graph.layers[slot].shape == layer.shape; };
  for (size_t& slot : layer.inputs) {
    if (graph.layers[slot].is("expand") &&
        std::ranges::count_if(layer.inputs, is_whole) - (is_whole(slot) ? 1 : 0) > 0) {
      slot = graph.layers[slot].inputs.front();
    }
  }
  return graph.add(std::move(layer), operands.front());
}

std::optional<float> fixed_number(const Builder& graph, const Variable& x) {
  if (x.shape.elements() != 1 || !graph.layer_of(x).weights.contains("value")) return std::nullopt;
  return graph.values_of(x)->values<float>().front();
}

/// Makes a constant for each channel a parameter that the layer of `x` still lacks.
std::optional<Variable> as_parameter(Builder& graph, const std::string& key, const Variable& x,
                                     const Variable& constant) {
  const Shape channels{x.shape[0]};
  const int64_t axis = x.order().front();
  if (graph.values_of(constant) == nullptr || constant.shape.elements() != channels[0] || axis == Variable::kNoAxis ||
      constant.sizes()[to_size(axis)] != channels[0]) {
    return std::nullopt;
  }
  const Array values(channels, DType::Float32, graph.values_of(constant)->bytes());
  const std::string owner = graph.layer_of(constant).name;
  ImportedLayer& layer = graph.layers[x.slot];
  const bool is_norm = layer.is("group_norm") || layer.is("instance_norm") || layer.is("layer_norm");
  const bool is_product = layer.is("linear") || layer.is("conv") || layer.is("conv_transpose");
  const auto is_zero = [](float value) { return value == 0; };
  const bool lacks_it = is_norm
                            ? layer.weights.empty() ||
                                  (key == "bias" && std::ranges::all_of(layer.weights.at(key).values<float>(), is_zero))
                            : is_product && !layer.weights.contains(key);
  if (!x.exclusive || !lacks_it) {
    if (key != "weight" || !graph.layer_of(constant).weights.contains("weight")) return std::nullopt;
    return graph.add({"scale", x.shape, {}, {x.slot}, {{key, values}}, owner}, x);
  }
  if (is_norm && layer.weights.empty()) {
    layer.weights = {{"weight", Array(channels, std::vector(to_size(channels[0]), 1.F))},
                     {"bias", Array(channels, DType::Float32)}};
  }
  layer.weights[key] = values;
  Setting options(layer.options);
  options.set(is_norm ? "affine" : "bias", Setting(true));
  layer.options = chosen_options(layer.type, *options.get_if<Setting::Table>());
  if (layer.name.empty()) layer.name = key == "bias" ? owner_of(owner) : owner;
  return x;
}

Variable chain(Call& call, const std::string& type) {
  call.ignore({"broadcast"});
  const std::vector<Variable> operands = call.variables();
  Variable total = operands.front();
  for (const Variable& next : std::span(operands).subspan(1)) {
    total = type.starts_with('m') && type != "mul" ? formula(call.graph, type + "({0}, {1})", {total, next})
                                                   : arithmetic(call.graph, type, total, next);
  }
  return total;
}

Variable clip(Call& call) {
  const double largest = shortest(std::numeric_limits<float>::max());
  const double low = std::max(call.number(1, "min", -largest), -largest);
  const double high = std::min(call.number(2, "max", largest), largest);
  if (low == 0 && high == largest) return call.apply("relu");
  if (low == 0 && high == 6) return call.apply("relu6");
  if (low >= high) fail("min must be below max");
  return call.apply("hardtanh", {{"min_val", Setting(low)}, {"max_val", Setting(high)}});
}

Variable unary(Call& call, const std::string& text) { return call.apply("formula", {{"formula", Setting(text)}}); }

/// The operator that is this formula of its inputs.
auto formula_operator(std::string_view text) {
  return [text](Call& call) {
    const size_t count = text.find("{2}") != std::string::npos ? 3 : text.find("{1}") != std::string::npos ? 2 : 1;
    if (call.node.inputs.size() != count) fail("takes {} inputs, got {}", count, call.node.inputs.size());
    call.ignore({"broadcast"});
    return formula(call.graph, text, call.variables());
  };
}

Variable hard_sigmoid(Call& call) {
  const double alpha = call.number("alpha", 0.2);
  const double beta = call.number("beta", 0.5);
  if (beta == 0.5 && std::abs(alpha * 6 - 1) < 1e-6) return call.apply("hardsigmoid");
  return unary(call, fmt::format("min(relu(x * {} + {}), 1)", alpha, beta));
}

Variable gelu(Call& call) {
  if (call.word("approximate", "none") == "none") return call.apply("gelu");
  return unary(call, "x * sigmoid(1.5957691216 * (x + 0.044715 * pow(x, 3)))");
}

Variable prelu(Call& call) {
  std::vector operands{call.variable(), call.variable(1)};
  const int64_t count = operands[1].shape.elements();
  // Before operator set 7, a vector is for the channels.
  if (call.graph.model.opset < 7 && operands[0].rank() > 2) {
    Ints sizes(operands[0].rank() - 1, 1);
    sizes.front() = count;
    operands[1] = call.graph.reshaped(operands[1], sizes);
  }
  align(call.graph, operands);
  const Ints sizes = operands[1].sizes();
  const auto axis = to_size(std::ranges::find(sizes, count) - sizes.begin());
  if (!call.is_constant(1) || axis == sizes.size() || (count > 1 && operands[0].sizes()[axis] != count)) {
    return formula(call.graph, "where({0} > 0, {0}, {0} * {1})", operands);
  }
  const Array slopes({count}, DType::Float32, call.graph.values_of(operands[1])->bytes());
  const Variable x = count > 1 ? call.graph.with_channels(operands[0], axis) : operands[0];
  return call.graph.add({"prelu",
                         x.shape,
                         {{"num_parameters", Setting(count)}},
                         {x.slot},
                         {{"weight", slopes}},
                         owner_of(call.constant(1).name)},
                        x);
}

Variable cast(Call& call) {
  const DType dtype = cast_target(call);
  if (call.integer("to", 0) == kBoolCode) return unary(call, "where(x, 1, 0)");
  if (dtype != DType::Float32) fail("a model computes in float32, not {}", name_of(dtype));
  return call.variable();
}

}  // namespace

void align(Builder& graph, std::vector<Variable>& parts) {
  const size_t rank = std::ranges::max(parts, {}, &Variable::rank).rank();
  std::optional<BatchPlace> place;
  for (Variable& part : parts) {
    part = part.with_rank(rank);
    if (part.batch && place.value_or(*part.batch) != part.batch) fail("its inputs have the batch on different axes");
    if (part.batch) place = part.batch;
  }
  for (Variable& part : parts) {
    if (place && !part.batch && part.sizes()[place->axis] > 1) part = share_of_one_sample(graph, part, *place);
    part.batch = place;
  }
}

Variable formula(Builder& graph, std::string_view text, std::vector<Variable> operands) {
  align(graph, operands);
  std::vector<Variable> tensors;
  std::array<std::string, 3> names;
  for (size_t i = 0; i < operands.size(); ++i) {
    const auto number = tensors.empty() && i + 1 == operands.size() ? std::nullopt : fixed_number(graph, operands[i]);
    names.at(i) = number ? fmt::format("{}", *number) : std::string(1, "xyz"[tensors.size()]);
    if (!number) tensors.push_back(operands[i]);
  }
  const std::string filled = fmt::format(fmt::runtime(text), names[0], names[1], names[2]);
  return broadcasting_layer(graph, {"formula", {}, {{"formula", Setting(filled)}}}, tensors);
}

Variable arithmetic(Builder& graph, const std::string& type, const Variable& a, const Variable& b) {
  std::vector operands{a, b};
  align(graph, operands);
  for (size_t side = 0; side < 2 && type != "sub"; ++side) {
    const Variable& x = operands[side];
    const Variable& other = operands[1 - side];
    // Beside a layer with one channel, a lone number is its parameter only if it has axes.
    if ((side == 0 ? b : a).rank() > 0) {
      if (auto y = as_parameter(graph, type == "add" ? "bias" : "weight", x, other)) return *y;
    }
    if (fixed_number(graph, other) == (type == "add" ? 0.F : 1.F)) return x;
  }
  if (!fixed_number(graph, a) && !fixed_number(graph, b)) return broadcasting_layer(graph, {type, {}}, operands);
  return formula(graph, type == "add" ? "{0} + {1}" : type == "sub" ? "{0} - {1}" : "{0} * {1}", operands);
}

Operators elementwise_operators() {
  Operators all{
      {"Cast", cast},
      {"CastLike", cast},
      {"Celu",
       [](Call& call) {
         return unary(call, fmt::format("where(x > 0, x, {0} * (exp(min(x, 0) / {0}) - 1))", call.number("alpha", 1)));
       }},
      {"Clip", clip},
      {"Elu",
       [](Call& call) {
         return call.apply("elu", {{"alpha", Setting(call.number("alpha", 1))}});
       }},
      {"Gelu", gelu},
      {"HardSigmoid", hard_sigmoid},
      {"Identity", [](Call& call) { return call.variable(); }},
      {"LeakyRelu",
       [](Call& call) {
         return call.apply("leaky_relu", {{"negative_slope", Setting(call.number("alpha", 0.01))}});
       }},
      {"Mean",
       [](Call& call) {
         return formula(call.graph, fmt::format("{{0}} / {}", call.node.inputs.size()), {chain(call, "add")});
       }},
      {"PRelu", prelu},
      {"Selu",
       [](Call& call) {
         return unary(call, fmt::format("{} * where(x > 0, x, {} * (exp(min(x, 0)) - 1))",
                                        call.number("gamma", 1.05070102), call.number("alpha", 1.67326319)));
       }},
      {"ThresholdedRelu",
       [](Call& call) { return unary(call, fmt::format("where(x > {}, x, 0)", call.number("alpha", 1))); }},
  };
  using Pairs = std::initializer_list<std::pair<const char*, const char*>>;
  for (const auto& entry : Pairs{{"HardSwish", "hardswish"},
                                 {"Mish", "mish"},
                                 {"Relu", "relu"},
                                 {"Sigmoid", "sigmoid"},
                                 {"Softplus", "softplus"},
                                 {"Tanh", "tanh"}}) {
    all[entry.first] = [type = entry.second](Call& call) { return call.apply(type); };
  }
  for (const auto& entry :
       Pairs{{"Add", "add"}, {"Max", "max"}, {"Min", "min"}, {"Mul", "mul"}, {"Sub", "sub"}, {"Sum", "add"}}) {
    all[entry.first] = [type = entry.second](Call& call) { return chain(call, type); };
  }
  using enum Opcode;
  for (const Opcode function : {Abs, Cos, Erf, Exp, Floor, Log, Power, Sin, Sqrt}) {
    const auto [text, op] = tracing::spelling_of({function});
    all[op] = formula_operator(text);
  }
  // Truth values are 0 and 1.
  for (const auto& entry : Pairs{{"And", "{0} * {1}"},
                                 {"Div", "{0} / {1}"},
                                 {"Equal", "{0} == {1}"},
                                 {"Greater", "{0} > {1}"},
                                 {"GreaterOrEqual", "1 - ({0} < {1})"},
                                 {"IsNaN", "1 - max({0} < 1, {0} > 0)"},
                                 {"Less", "{0} < {1}"},
                                 {"LessOrEqual", "1 - ({0} > {1})"},
                                 {"Neg", "-{0}"},
                                 {"Not", "1 - {0}"},
                                 {"Or", "max({0}, {1})"},
                                 {"Reciprocal", "1 / {0}"},
                                 {"Sign", "({0} > 0) - ({0} < 0)"},
                                 {"Softsign", "{0} / (1 + abs({0}))"},
                                 {"Where", "where({0}, {1}, {2})"}}) {
    all[entry.first] = formula_operator(entry.second);
  }
  return all;
}

}  // namespace tarn::onnx
