// The rewrites that edit element-wise programs.

#include <algorithm>
#include <utility>

#include "graph/recorder.hpp"
#include "graph/rewrites.hpp"
#include "graph/sharing.hpp"

namespace tarn {
namespace {

/// Keeps a fused kernel within the arguments and registers that every device has.
constexpr size_t kMaxFusedInputs = 12;

Program* program_of(Node& node) {
  if (auto* map = std::get_if<op::Map>(&node.operation)) return &map->program;
  if (auto* sum = std::get_if<op::Sum>(&node.operation)) return &sum->program;
  return nullptr;
}

const Shape& domain_of(const Node& node) {
  return node.as<op::Map>() != nullptr ? node.as<op::Map>()->shape : node.as<op::Sum>()->shape;
}

/// Builds a program from the parts of others that its results need.
class ProgramBuilder {
 public:
  /// Copies instruction `index` of `node`. Inputs that `inlined` writes are replaced by their formulas.
  size_t copy(Node& node, size_t index, Node* inlined) {
    const auto key = std::pair(&node, index);
    if (const auto known = std::ranges::find(copied_, key, &Copy::first); known != copied_.end()) return known->second;
    Instruction instruction = program_of(node)->code[index];
    if (instruction.opcode == Opcode::Input) {
      const ValueId value = node.inputs[instruction.operands[0]];
      if (inlined != nullptr && inlined->writes(value)) {
        return copy(*inlined, program_of(*inlined)->results[position(inlined->outputs, value)], nullptr);
      }
      instruction.operands[0] = position(inputs_, value);
      if (instruction.operands[0] == inputs_.size()) inputs_.push_back(value);
    }
    for (size_t i = 0; i < arity(instruction.opcode); ++i) {
      instruction.operands[i] = copy(node, instruction.operands[i], inlined);
    }
    return copied_.emplace_back(key, program_.append(instruction)).second;
  }

  /// Rewrites `node` with only the code and inputs that its results need.
  static void rebuild(Node& node, Node* inlined = nullptr) {
    ProgramBuilder builder;
    for (const size_t result : program_of(node)->results) {
      const size_t copied = builder.copy(node, result, inlined);
      builder.program_.results.push_back(copied);
    }
    *program_of(node) = std::move(builder.program_);
    node.inputs = std::move(builder.inputs_);
  }

 private:
  using Copy = std::pair<std::pair<Node*, size_t>, size_t>;

  static size_t position(const std::vector<ValueId>& values, ValueId value) {
    return static_cast<size_t>(std::ranges::find(values, value) - values.begin());
  }

  Program program_;
  std::vector<ValueId> inputs_;
  std::vector<Copy> copied_;
};

void drop_unused_outputs(Node& node, const std::vector<bool>& used) {
  if (Program* program = program_of(node)) {
    for (size_t i = node.outputs.size(); i-- > 0;) {
      if (used[node.outputs[i]]) continue;
      node.outputs.erase(node.outputs.begin() + static_cast<ptrdiff_t>(i));
      program->results.erase(program->results.begin() + static_cast<ptrdiff_t>(i));
    }
    ProgramBuilder::rebuild(node);
  } else if (node.as<op::Pool>() != nullptr || node.as<op::ConvPool>() != nullptr) {
    if (!used[node.outputs.back()]) node.outputs.resize(1);
  }
}

bool can_inline(const Graph& graph, size_t producer, size_t consumer) {
  const Node& from = graph.nodes[producer];
  const Node& into = graph.nodes[consumer];
  const auto only_consumer_reads = [&](ValueId value) { return graph.has_one_use(value) && into.reads(value); };
  return from.as<op::Map>() != nullptr && domain_of(from) == domain_of(into) &&
         from.inputs.size() + into.inputs.size() <= kMaxFusedInputs &&
         std::ranges::all_of(from.outputs, only_consumer_reads) && graph.can_delay(producer, consumer);
}

/// Emits one Map whose results are existing values.
void define(Recorder& recorder, const std::vector<ValueId>& values, const std::vector<Expr>& formulas) {
  auto [program, inputs] = compile_formulas(formulas);
  Tensors outputs;
  for (const ValueId value : values) outputs.push_back(recorder.tensor_of(value));
  recorder.append(op::Map{std::move(program), outputs.front().shape()}, inputs, outputs);
}

void lower_forward(Recorder& recorder, const Node& node, double eps) {
  const Tensor x = recorder.tensor_of(node.inputs[0]);
  const Tensor mean = recorder.tensor_of(node.outputs[1]);
  const Tensor variance = recorder.tensor_of(node.outputs[2]);
  if (recorder.share().processes == nullptr) {
    recorder.append(op::Moments{}, {x}, {mean, variance});
  } else {
    const Tensors own = emit(op::Moments{}, {x}, {{mean.shape()}, {mean.shape()}});
    recorder.append(merge_moments(recorder.share(), x.shape().channels()), own, {mean, variance});
  }
  const Expr scale = recorder.tensor_of(node.inputs[1]) / sqrt(variance + eps);
  const Tensors affine = ops::map_all({scale, recorder.tensor_of(node.inputs[2]) - mean * scale});
  define(recorder, {node.outputs[0]}, {x * affine[0] + affine[1]});
}

void lower_backward(Recorder& recorder, const Node& node, double eps) {
  const Tensor grad = recorder.tensor_of(node.inputs[0]);
  const Tensor x = recorder.tensor_of(node.inputs[1]);
  const Tensor mean = recorder.tensor_of(node.inputs[3]);
  const auto count = static_cast<double>(ops::batch_norm_count(x));
  const Tensors sums = ops::channel_sums({grad, grad * (x - mean)});
  // The parameters' gradients stay this process's own, since they are summed with all the others.
  const Tensors totals =
      recorder.share().processes == nullptr
          ? sums
          : emit(sum_now(recorder.share(), 2, x.shape().channels()), sums, {{mean.shape()}, {mean.shape()}});

  const Expr inverse_deviation = 1 / sqrt(recorder.tensor_of(node.inputs[4]) + eps);
  const Expr scale = recorder.tensor_of(node.inputs[2]) * inverse_deviation;
  const Expr weight_grad = sums[1] * inverse_deviation;
  const Expr slope = scale * inverse_deviation * (totals[1] * inverse_deviation) * (-1 / count);
  std::vector<ValueId> results{node.outputs[1], node.outputs[2]};
  while (results.size() < 5) results.push_back(recorder.graph().add_value(mean.shape()));
  define(recorder, results, {weight_grad, sums[0], scale, slope, scale * totals[0] * (-1 / count) - slope * mean});

  const auto factor = [&](size_t i) { return recorder.tensor_of(results[2 + i]); };
  define(recorder, {node.outputs[0]}, {grad * factor(0) + (x * factor(1) + factor(2))});
}

/// Whether a node is `x * scale + shift`, with its inputs in that order and one scale and shift per channel.
bool is_channel_affine(const Graph& graph, const Node& node) {
  using enum Opcode;
  static const Program affine{{{Input, {0}}, {Input, {1}}, {Multiply, {0, 1}}, {Input, {2}}, {Add, {2, 3}}}, {4}};
  const auto* map = node.as<op::Map>();
  const auto spreads = [&](size_t input) { return broadcast_of(graph.input(node, input).shape, map->shape); };
  return map != nullptr && map->program == affine && spreads(1) == Broadcast::Channel &&
         spreads(2) == Broadcast::Channel;
}

}  // namespace

void fold_batch_norm(Graph& graph) {
  for (size_t index = 0; index < graph.nodes.size(); ++index) {
    const Node affine = graph.nodes[index];
    if (!is_channel_affine(graph, affine) || !graph.has_one_use(affine.inputs[0])) continue;
    const size_t conv_index = graph.writer(affine.inputs[0], index).value();
    Node conv = graph.nodes[conv_index];
    if (conv.as<op::Conv>() == nullptr || !graph.input(conv, 1).steady || !graph.can_delay(conv_index, index)) continue;

    const ValueId weight = graph.add_value(Shape(graph.input(conv, 1).shape));
    std::vector<Node> folding{{op::ScaleFilters{}, {conv.inputs[1], affine.inputs[1]}, {weight}, affine.source}};
    ValueId bias = affine.inputs[2];
    if (conv.inputs.size() > 2) {
      const Shape channels = graph.values[bias].shape;
      bias = graph.add_value(channels);
      folding.push_back({op::Map{affine.as<op::Map>()->program, channels},
                         {conv.inputs[2], affine.inputs[1], affine.inputs[2]},
                         {bias},
                         affine.source});
    }
    graph.nodes[index] = {conv.operation, {conv.inputs[0], weight, bias}, affine.outputs, conv.source};
    graph.nodes.insert(graph.nodes.begin() + static_cast<ptrdiff_t>(index), folding.begin(), folding.end());
  }
  drop_dead_work(graph);
}

void drop_dead_work(Graph& graph) {
  std::vector<bool> used;
  for (const Value& value : graph.values) used.push_back(value.binding.has_value());
  std::vector<Node> kept;
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    if (std::ranges::none_of(node->outputs, [&](ValueId value) { return used[value]; })) continue;
    drop_unused_outputs(*node, used);
    for (const ValueId value : node->inputs) used[value] = true;
    kept.push_back(std::move(*node));
  }
  graph.nodes.assign(std::make_move_iterator(kept.rbegin()), std::make_move_iterator(kept.rend()));
}

void lower_batch_norm(Graph& graph, const BatchShare& share) {
  Recorder recorder(graph, Device(), share);
  for (Node& node : std::exchange(graph.nodes, {})) {
    const SourceScope scope(node.source);
    if (const auto* forward = node.as<op::BatchNorm>()) {
      lower_forward(recorder, node, forward->eps);
    } else if (const auto* backward = node.as<op::BatchNormGrad>()) {
      lower_backward(recorder, node, backward->eps);
    } else {
      graph.nodes.push_back(std::move(node));
    }
  }
  drop_dead_work(graph);
}

void fuse_maps(Graph& graph) {
  for (size_t consumer = 0; consumer < graph.nodes.size(); ++consumer) {
    Node& node = graph.nodes[consumer];
    if (program_of(node) == nullptr) continue;
    for (const ValueId input : std::vector(node.inputs)) {
      const auto producer = graph.writer(input, consumer);
      if (!producer || !can_inline(graph, *producer, consumer)) continue;
      ProgramBuilder::rebuild(node, &graph.nodes[*producer]);
      graph.nodes[*producer].inputs.clear();  // it is dead now, and must not count as a reader
    }
  }
  drop_dead_work(graph);
}

void repeat_relu_test(Graph& graph) {
  static const Program gate{{{Opcode::Input, {0}}, {Opcode::Input, {1}}, {Opcode::RectifyGrad, {0, 1}}}, {2}};
  for (size_t index = 0; index < graph.nodes.size(); ++index) {
    Node& node = graph.nodes[index];
    if (node.as<op::Map>() == nullptr || graph.values[node.outputs[0]].binding) continue;
    Program without_slope = *program_of(node);
    without_slope.code.back().constant = 0;
    if (without_slope != gate || graph.values[node.inputs[1]].binding) continue;
    const size_t tested = graph.writer(node.inputs[1], index).value();
    Node& activation = graph.nodes[tested];
    if (activation.as<op::Map>() == nullptr || domain_of(activation) != domain_of(node)) continue;
    const auto is_full = [&](ValueId value) { return graph.values[value].shape == domain_of(node); };
    if (std::ranges::count_if(activation.inputs, is_full) != 1) continue;

    const ValueId source = *std::ranges::find_if(activation.inputs, is_full);
    const std::vector<size_t> readers = graph.readers(node.outputs[0]);
    const bool all_can_repeat = std::ranges::all_of(readers, [&](size_t at) {
      Node& reader = graph.nodes[at];
      return program_of(reader) != nullptr && domain_of(reader) == domain_of(node) && reader.reads(source) &&
             graph.can_delay(tested, at) && graph.can_delay(index, at);
    });
    if (!all_can_repeat) continue;
    ProgramBuilder::rebuild(node, &activation);
    for (const size_t at : readers) ProgramBuilder::rebuild(graph.nodes[at], &node);
  }
  drop_dead_work(graph);
}

}  // namespace tarn
