// The rewrites that turn batch norm into simpler operations, or into a convolution's weights.

#include <algorithm>
#include <utility>

#include "graph/recorder.hpp"
#include "graph/rewrites.hpp"
#include "graph/sharing.hpp"
#include "graph/uses.hpp"

namespace tarn {
namespace {

/// Emits one Map whose results are existing values.
void define(Recorder& recorder, const std::vector<ValueId>& values, const std::vector<Expr>& formulas) {
  auto [program, inputs] = compile_formulas(formulas);
  Tensors outputs;
  for (const ValueId value : values) outputs.push_back(recorder.tensor_of(value));
  recorder.append(op::Map{std::move(program), outputs.front().shape()}, inputs, outputs);
}

void lower_forward(Recorder& recorder, const Node& node, const op::BatchNorm& norm) {
  const Tensor x = recorder.tensor_of(node.inputs[norm.kX]);
  const Tensor mean = recorder.tensor_of(node.outputs[norm.kMean]);
  const Tensor variance = recorder.tensor_of(node.outputs[norm.kVariance]);
  if (recorder.share().processes == nullptr) {
    recorder.append(op::Moments{}, {x}, {mean, variance});
  } else {
    const Tensors own = emit(op::Moments{}, {x}, {{mean.shape()}, {mean.shape()}});
    recorder.append(merge_moments(recorder.share(), x.shape().channels()), own, {mean, variance});
  }
  const Expr scale = recorder.tensor_of(node.inputs[norm.kWeight]) / sqrt(variance + norm.eps);
  const Tensors affine = ops::map_all({scale, recorder.tensor_of(node.inputs[norm.kBias]) - mean * scale});
  define(recorder, {node.outputs[norm.kY]}, {x * affine[0] + affine[1]});
}

void lower_backward(Recorder& recorder, const Node& node, const op::BatchNormGrad& norm) {
  const Tensor grad = recorder.tensor_of(node.inputs[norm.kGrad]);
  const Tensor x = recorder.tensor_of(node.inputs[norm.kX]);
  const Tensor mean = recorder.tensor_of(node.inputs[norm.kMean]);
  const auto count = static_cast<double>(ops::batch_norm_count(x));
  const Tensors sums = ops::channel_sums({grad, grad * (x - mean)});
  // The parameters' gradients stay this process's own, since they are summed with all the others.
  const Tensors totals =
      recorder.share().processes == nullptr
          ? sums
          : emit(sum_now(recorder.share(), 2, x.shape().channels()), sums, {{mean.shape()}, {mean.shape()}});

  const Expr inverse_deviation = 1 / sqrt(recorder.tensor_of(node.inputs[norm.kVariance]) + norm.eps);
  const Expr scale = recorder.tensor_of(node.inputs[norm.kWeight]) * inverse_deviation;
  const Expr weight_grad = sums[1] * inverse_deviation;
  const Expr slope = scale * inverse_deviation * (totals[1] * inverse_deviation) * (-1 / count);
  std::vector<ValueId> results{node.outputs[norm.kWeightGrad], node.outputs[norm.kBiasGrad]};
  while (results.size() < 5) results.push_back(recorder.graph().add_value(mean.shape()));
  define(recorder, results, {weight_grad, sums[0], scale, slope, scale * totals[0] * (-1 / count) - slope * mean});

  const auto factor = [&](size_t i) { return recorder.tensor_of(results[2 + i]); };
  define(recorder, {node.outputs[norm.kXGrad]}, {grad * factor(0) + (x * factor(1) + factor(2))});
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

void lower_batch_norm(Graph& graph, const Shard& share) {
  Recorder recorder(graph, Device(), share);
  for (Node& node : std::exchange(graph.nodes, {})) {
    const SourceScope scope(node.source);
    if (const auto* forward = node.as<op::BatchNorm>()) {
      lower_forward(recorder, node, *forward);
    } else if (const auto* backward = node.as<op::BatchNormGrad>()) {
      lower_backward(recorder, node, *backward);
    } else {
      graph.nodes.push_back(std::move(node));
    }
  }
  drop_dead_work(graph);
}

void fold_batch_norm(Graph& graph) {
  Uses uses(graph);
  std::vector<std::vector<Node>> foldings(graph.nodes.size());
  for (size_t index = 0; index < graph.nodes.size(); ++index) {
    const Node affine = graph.nodes[index];
    if (!is_channel_affine(graph, affine) || !uses.has_one_use(affine.inputs[0])) continue;
    const size_t conv_index = uses.writer(affine.inputs[0], index).value();
    Node conv = graph.nodes[conv_index];
    if (conv.as<op::Conv>() == nullptr || !graph.input(conv, op::Conv::kWeight).steady ||
        !uses.can_delay(conv_index, index))
      continue;

    const ValueId weight = graph.add_value(Shape(graph.input(conv, op::Conv::kWeight).shape));
    std::vector<Node>& folding = foldings[index];
    folding.push_back(
        {op::ScaleFilters{}, {conv.inputs[op::Conv::kWeight], affine.inputs[1]}, {weight}, affine.source});
    ValueId bias = affine.inputs[2];
    if (conv.inputs.size() > op::Conv::kBias) {
      const Shape channels = graph.values[bias].shape;
      bias = graph.add_value(channels);
      folding.push_back({op::Map{affine.as<op::Map>()->program, channels},
                         {conv.inputs[op::Conv::kBias], affine.inputs[1], affine.inputs[2]},
                         {bias},
                         affine.source});
    }
    graph.nodes[index] = {conv.operation, {conv.inputs[op::Conv::kX], weight, bias}, affine.outputs, conv.source};
    uses.update(index);
  }
  for (size_t index = 0; Node & node : std::exchange(graph.nodes, {})) {
    std::ranges::move(foldings[index++], std::back_inserter(graph.nodes));
    graph.nodes.push_back(std::move(node));
  }
  drop_dead_work(graph);
}

}  // namespace tarn
