// Groups of nodes that together are one layer. Each is matched backwards from its last node.

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

#include "formats/onnx/translation.hpp"
#include "formats/onnx/writer.hpp"
#include "tarn/pooling.hpp"
#include "tarn/pooling_layers.hpp"
#include "tensor/numbers.hpp"

namespace tarn::onnx {
namespace {

bool is_near(std::optional<double> value, double wanted) { return value && std::abs(*value / wanted - 1) < 1e-6; }

/// A walk from a tensor towards the input, one node at a time.
class Trail {
 public:
  Trail(Translation& graph, std::string start) : at(std::move(start)), graph_(graph) {}

  /// Steps to the first input of the node that makes the tensor, if it has this operator.
  const Node* over(std::string_view op, size_t inputs = 1) {
    const Node* node = graph_.made_by(at, op);
    if (node == nullptr || node->inputs.size() < inputs) return nullptr;
    passed_.push_back(node);
    if (inputs > 0) at = node->inputs.front();
    return node;
  }

  /// Steps over a node between a tensor and one number, and returns the number.
  std::optional<double> over_scalar(std::string_view op) {
    const Node* node = graph_.made_by(at, op);
    if (node == nullptr || node->inputs.size() != 2) return std::nullopt;
    for (size_t side = op == "Mul" || op == "Add" ? 0 : 1; side < 2; ++side) {
      if (const auto number = scalar(node->inputs[side])) {
        passed_.push_back(node);
        at = node->inputs[1 - side];
        return number;
      }
    }
    return std::nullopt;
  }

  /// Steps over nodes that only change the shape. PyTorch's squeeze is an If between a Squeeze and an Identity.
  void over_reshapes() {
    for (int steps = 0; steps < 6; ++steps) {
      if (const Node* choice = at_variable() ? graph_.made_by(at, "If") : nullptr)
        at = chosen_branch(graph_, *choice).outputs.front();
      if (over("Reshape") == nullptr && over("Squeeze") == nullptr && over("Unsqueeze") == nullptr) over("Identity");
    }
  }

  std::optional<double> scalar(const std::string& name) const {
    const auto* constant = name.empty() ? nullptr : std::get_if<Constant>(&graph_.value(name));
    if (constant == nullptr || constant->array->shape().elements() != 1) return std::nullopt;
    return shortest(constant->array->to_vector().front());
  }

  bool at_variable() const { return !at.empty() && std::holds_alternative<Variable>(graph_.value(at)); }

  /// Adds the layer that stands for the nodes passed, on the tensor reached.
  Variable replace_by(const std::string& type) { return replace_by(graph_.variable(at), type, {}); }
  /// The same for one that needs that tensor arranged as `x`.
  Variable replace_by(const Variable& x, const std::string& type, Setting::Table options,
                      const std::optional<Shape>& shape = {}) {
    for (const Node* node : passed_) graph_.cover(*node);
    return graph_.apply(x, type, std::move(options), shape);
  }

  std::string at;

 private:
  Translation& graph_;
  std::vector<const Node*> passed_;
};

/// `x` times its sigmoid, its hard sigmoid, or the tanh of its softplus.
std::optional<Variable> gated(Translation& graph, const std::string& x, const std::string& gate) {
  Trail trail(graph, gate);
  if (!trail.at_variable()) return std::nullopt;
  const char* type = nullptr;
  if (graph.layer_of(graph.variable(gate)).is("hardsigmoid") && trail.over("HardSigmoid") != nullptr) {
    type = "hardswish";
  } else if (trail.over("Sigmoid") != nullptr) {
    type = "silu";
  } else if (trail.over("Tanh") != nullptr && trail.over("Softplus") != nullptr) {
    type = "mish";
  }
  if (type == nullptr || trail.at != x) return std::nullopt;
  return trail.replace_by(type);
}

/// The one axis that a ReduceMean takes and keeps.
std::optional<size_t> mean_axis(Translation& graph, const Node* node) {
  if (node == nullptr) return std::nullopt;
  Call call(graph, *node);
  const Ints axes = call.list(1, "axes");
  if (axes.size() != 1 || call.integer("keepdims", 1) == 0) return std::nullopt;
  return axis_in(axes.front(), call.sizes(0).size());
}

/// `(x - mean) / sqrt(variance + eps)` along one axis. The Mul and the Add that follow become the layer's weights.
std::optional<Variable> spelled_layer_norm(Translation& graph, const std::string& offset,
                                           const std::string& deviation) {
  Trail trail(graph, deviation);
  if (!trail.at_variable() || trail.over("Sqrt") == nullptr) return std::nullopt;
  const double eps = trail.over_scalar("Add").value_or(0);
  if (!(eps > 0)) return std::nullopt;
  const auto axis = mean_axis(graph, trail.over("ReduceMean"));
  const Node* product = trail.over("Mul", 2);
  if (product != nullptr ? product->inputs[0] != product->inputs[1] : trail.over_scalar("Pow") != 2)
    return std::nullopt;
  const Node* squared = trail.over("Sub", 2);
  const Node* divided = graph.made_by(offset, "Sub");
  if (!axis || squared == nullptr || divided == nullptr || squared->inputs != divided->inputs) return std::nullopt;
  trail.at = squared->inputs[1];
  if (mean_axis(graph, trail.over("ReduceMean")) != axis || trail.at != squared->inputs[0]) return std::nullopt;
  return trail.replace_by(graph.with_channels(graph.variable(trail.at), *axis), "layer_norm",
                          {{"eps", Setting(eps)}, {"affine", Setting(false)}});
}

/// `x`, 0.5 and `erf(x / sqrt(2)) + 1`, multiplied in any order.
std::optional<Variable> spelled_gelu(Translation& graph, const std::string& outer, const std::string& product) {
  Trail halved(graph, product);
  const Node* inner = halved.over("Mul", 2);
  if (inner == nullptr) return std::nullopt;
  std::array factors{outer, inner->inputs[0], inner->inputs[1]};
  std::ranges::sort(factors);
  do {
    Trail trail = halved;
    trail.at = factors[0];
    if (trail.scalar(factors[1]) == 0.5 && trail.over_scalar("Add") == 1 && trail.over("Erf") != nullptr &&
        (is_near(trail.over_scalar("Div"), std::numbers::sqrt2) ||
         is_near(trail.over_scalar("Mul"), 1 / std::numbers::sqrt2)) &&
        trail.at == factors[2] && trail.at_variable()) {
      return trail.replace_by("gelu");
    }
  } while (std::ranges::next_permutation(factors).found);
  return std::nullopt;
}

/// Whether an AveragePool has no padding, gaps or overhang.
bool is_plain(Call& pool) {
  const auto all_are = [&](const char* name, int64_t value) {
    return std::ranges::all_of(pool.get(name, Ints()), [&](int64_t entry) { return entry == value; });
  };
  return all_are("pads", 0) && all_are("dilations", 1) && pool.integer("ceil_mode", 0) == 0 &&
         pool.word("auto_pad", "NOTSET") == "NOTSET";
}

/// `x / (mean * alpha + k) ^ beta`, where the mean is of the squares, pooled with the channels as a spatial axis.
std::optional<Variable> spelled_lrn(Translation& graph, const std::string& x, const std::string& divisor) {
  Trail trail(graph, divisor);
  const auto beta = trail.over_scalar("Pow");
  const double k = trail.over_scalar("Add").value_or(0);  // an exporter may drop a neutral number
  const double alpha = trail.over_scalar("Mul").value_or(1);
  trail.over_reshapes();
  const Node* pool_node = trail.over("AveragePool");
  const Node* pad_node = trail.over("Pad");
  if (!beta || pool_node == nullptr || !trail.at_variable()) return std::nullopt;
  const Shape seen = graph.as_samples(graph.variable(trail.at)).shape;
  trail.over_reshapes();
  const Node* square = trail.over("Mul", 2);
  if (square == nullptr || square->inputs != std::vector{x, x} || !trail.at_variable()) return std::nullopt;
  const Variable input = graph.as_samples(graph.variable(x));
  if (seen.rank() < 2 || seen[0] != 1 || seen[1] != input.shape[0]) return std::nullopt;

  Call pool(graph, *pool_node);
  const Ints kernel = pool.get("kernel_shape", Ints());
  const Ints ones(to_size(seen.rank() - 1), 1);
  if (kernel.size() != ones.size() || !std::equal(kernel.begin() + 1, kernel.end(), ones.begin()) || kernel[0] < 1 ||
      pool.get("strides", ones) != ones || !is_plain(pool)) {
    return std::nullopt;
  }
  Ints wanted(2 * (kernel.size() + 2), 0);
  Ints pads = wanted;
  wanted[2] = kernel[0] / 2;
  wanted[kernel.size() + 4] = (kernel[0] - 1) / 2;
  if (pad_node != nullptr) {
    Call pad(graph, *pad_node);
    if (pad.word("mode", "constant") != "constant" || pad.number(2, "value", 0) != 0 || pad.has(3)) return std::nullopt;
    pads = pad.list(1, "pads");
  }
  if (pads != wanted) return std::nullopt;
  return trail.replace_by(
      input, "lrn",
      {{"size", Setting(kernel[0])}, {"alpha", Setting(alpha)}, {"beta", Setting(*beta)}, {"k", Setting(k)}});
}

/// PyTorch's LPPool: `(sign(m) * relu(abs(m)) * taps) ^ (1 / p)` for the mean `m` of `x ^ p`. It takes no absolute
/// values of `x`, so it equals Tarn's only for an even `p`.
std::optional<Variable> lp_pool(Translation& graph, const std::string& sum, const std::string& exponent) {
  Trail trail(graph, sum);
  const double taps = trail.over_scalar("Mul").value_or(1);
  const Node* signed_mean = trail.over("Mul", 2);
  if (signed_mean == nullptr || trail.over("Sign") == nullptr) return std::nullopt;
  const std::string mean = std::exchange(trail.at, signed_mean->inputs[1]);
  if (trail.over("Relu") == nullptr || trail.over("Abs") == nullptr || trail.at != mean) return std::nullopt;
  const Node* pool_node = trail.over("AveragePool");
  const auto p = trail.over_scalar("Pow");
  if (pool_node == nullptr || !p || std::fmod(*p, 2) != 0 || !is_near(trail.scalar(exponent), 1 / *p) ||
      !trail.at_variable()) {
    return std::nullopt;
  }
  Call pool(graph, *pool_node);
  WindowOptions options;
  options.kernel_size.values = pool.get("kernel_shape", Ints());
  options.stride.values = pool.get("strides", Ints{1});
  const Variable x = graph.as_samples(graph.variable(trail.at));
  const Shape input = x.shape.batched(1);
  if (!is_plain(pool) || static_cast<double>(pooling_window(options, input).taps()) != taps) return std::nullopt;
  return trail.replace_by(x, "lp_pool",
                          {{"kernel_size", per_axis(options.kernel_size.values)},
                           {"stride", per_axis(options.stride.values)},
                           {"norm_type", Setting(*p)}},
                          pooled_shape(input, options).sample());
}

/// A pooling that Tarn exported. Its note is believed only if exporting that layer again gives these very nodes, since
/// another tool may have changed them.
std::optional<Variable> noted_pooling(Translation& graph, const Node& node) try {
  const Setting note = parse_config(node.doc_string, "doc_string")["tarn"]["pooling"];
  Pooling pooling{.type = {}, .options = note["options"], .input = {}, .sample = {}};
  Schema schema;
  schema.add("type", pooling.type, "").required();
  schema.add("input", pooling.input, "").required();
  schema.add("values", pooling.values, "");
  schema.read(note, "the note", {"options"});
  const Variable x = graph.as_samples(graph.variable(pooling.input));
  pooling.sample = x.shape;
  const auto* options = pooling.options.get_if<Setting::Table>();
  if (options == nullptr) return std::nullopt;
  graph.spend(table_elements(pooling));

  std::span<const Node* const> found;
  const auto is_written = [&](bool for_any_size) {
    Writer writer(layer_of(node), for_any_size);
    write_pooling(writer, pooling);
    std::vector<Node>& expected = writer.nodes();
    expected.back().outputs.front() = node.outputs.front();
    expected.back().doc_string = node.doc_string;
    found = std::span(graph.visited()).last(std::min(expected.size(), graph.visited().size()));
    return std::ranges::equal(found, expected, [](const Node* given, const Node& wanted) { return *given == wanted; });
  };
  if (!is_written(false) && !is_written(true)) return std::nullopt;

  const bool unpools = pooling.type == MaxUnpool::kType;
  const std::string type = unpools ? MaxPool::kType : pooling.type;
  const Shape pooled = pooling.window().output_shape(1, x.shape[0]).sample();
  ImportedLayer layer{type, pooled, chosen_options(type, *options), {x.slot}};
  if (unpools) {
    const Variable values = graph.as_samples(graph.variable(pooling.values));
    if (values.shape != pooled) return std::nullopt;
    const auto same = std::ranges::find_if(graph.layers, [&](const ImportedLayer& other) {
      return other.type == type && other.inputs == layer.inputs &&
             Setting(other.options).str() == Setting(layer.options).str();
    });
    const size_t pool = same != graph.layers.end() ? to_size(same - graph.layers.begin()) : graph.add(layer, x).slot;
    layer = {.type = pooling.type, .shape = x.shape, .inputs = {values.slot}, .pool = pool};
  }
  Variable y = graph.add(std::move(layer), x);
  for (const Node* part : found) graph.cover(*part);
  return y;
} catch (const Error&) {
  return std::nullopt;  // the nodes then speak for themselves
}

/// One part of a SplitToSequence, which is PyTorch's `chunk` or `split` unless the exporter optimises.
std::optional<Variable> sequence_part(Translation& graph, const Node& node) {
  const Node* const maker = graph.made_by(node.inputs[0], "SplitToSequence");
  if (maker == nullptr || maker->inputs.size() != 2 || !Trail(graph, maker->inputs[0]).at_variable())
    return std::nullopt;
  graph.cover(*maker);
  Call split(graph, *maker);
  const size_t axis = split.axis(0);
  const int64_t size = split.sizes(0)[axis];
  graph.spend(split.array(1).shape().elements());
  const Ints lengths = split.array(1).to_vector<int64_t>();
  const bool is_listed = split.array(1).shape().rank() > 0;
  if (!std::ranges::all_of(lengths, [&](int64_t length) { return length > 0 && length <= size; }))
    fail("the lengths of its sequence must be from 1 to {}", size);
  const auto parts = to_size(is_listed ? std::ssize(lengths) : ceil_div(size, lengths[0]));
  const double position = Call(graph, node).number(1, "position", 0);
  if (!(std::abs(position + 0.5) < static_cast<double>(parts))) fail("its sequence has only {} parts", parts);
  const auto part = static_cast<int64_t>(axis_in(static_cast<int64_t>(position), parts));
  const int64_t first = is_listed ? std::reduce(lengths.begin(), lengths.begin() + part) : part * lengths[0];
  return narrowed(graph, split.variable(),
                  cut_between(axis, size, first, first + lengths[is_listed ? to_size(part) : 0]));
}

}  // namespace

std::optional<Variable> match_pattern(Translation& graph, const Node& node) {
  if (node.doc_string.starts_with(kPoolingNote)) return noted_pooling(graph, node);
  if (node.inputs.size() != 2 || !node.attributes.empty()) return std::nullopt;
  if (node.op == "Div") {
    if (auto layer = spelled_layer_norm(graph, node.inputs[0], node.inputs[1])) return layer;
    return spelled_lrn(graph, node.inputs[0], node.inputs[1]);
  }
  if (node.op == "SequenceAt") return sequence_part(graph, node);
  if (node.op == "Pow") return lp_pool(graph, node.inputs[0], node.inputs[1]);
  if (node.op != "Mul") return std::nullopt;
  for (const auto pattern : {gated, spelled_gelu}) {
    if (auto layer = pattern(graph, node.inputs[0], node.inputs[1])) return layer;
    if (auto layer = pattern(graph, node.inputs[1], node.inputs[0])) return layer;
  }
  return std::nullopt;
}

}  // namespace tarn::onnx
