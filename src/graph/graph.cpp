#include "graph/graph.hpp"

#include <algorithm>

#include "tensor/fail.hpp"

namespace tarn {
namespace {

/// Counts convolutions and matrix products only, as is usual.
double flops_of(const Graph& graph, const Node& node) {
  return std::visit(
      [&]<class Op>(const Op& operation) {
        if constexpr (std::is_base_of_v<op::Convolution, Op>) {
          return flops_of(operation, graph.input(node, 0).shape.batch());
        } else if constexpr (std::is_base_of_v<op::PooledConvolution, Op>) {
          return flops_of(operation.conv, graph.input(node, 0).shape.batch());
        } else if constexpr (std::is_same_v<op::MatMul, Op>) {
          return 2 * static_cast<double>(graph.input(node, 0).shape.elements() * graph.output(node, 0).shape[1]);
        } else if constexpr (std::is_same_v<op::BatchMatMul, Op>) {
          return 2 * static_cast<double>(graph.input(node, 0).shape.elements() * graph.output(node, 0).shape[2]);
        } else if constexpr (std::is_same_v<op::Attention, Op>) {
          return 4 *
                 static_cast<double>(graph.output(node, 0).shape.elements() * graph.output(node, 0).shape.positions());
        } else if constexpr (std::is_same_v<op::AttentionGrad, Op>) {
          return 8 *
                 static_cast<double>(graph.input(node, 0).shape.elements() * graph.input(node, 0).shape.positions());
        } else {
          return 0.0;
        }
      },
      node.operation);
}

}  // namespace

double op::flops_of(const Convolution& conv, int64_t batch) {
  const int64_t per_position = conv.window.taps() * (conv.in_channels / conv.groups) * conv.out_channels;
  return 2 * static_cast<double>(batch * conv.window.output_positions()) * static_cast<double>(per_position);
}

DType op::mask_type(const Window& window) { return window.taps() <= 255 ? DType::UInt8 : DType::Int32; }

bool Node::reads(ValueId value) const { return std::ranges::find(inputs, value) != inputs.end(); }
bool Node::writes(ValueId value) const { return std::ranges::find(outputs, value) != outputs.end(); }

ValueId Graph::add_value(const Shape& shape, DType dtype) {
  values.push_back({shape, dtype});
  return values.size() - 1;
}

std::vector<bool> written_bindings(const Graph& graph) {
  std::vector<bool> written(graph.values.size());
  for (const Node& node : graph.nodes) {
    for (const ValueId output : node.outputs) {
      if (const auto& binding = graph.values[output].binding) written[*binding] = true;
    }
  }
  return written;
}

std::string name_of(const Operation& operation) {
  return std::visit(
      []<class Op>([[maybe_unused]] const Op& typed) {
        if constexpr (std::is_base_of_v<op::Pooling, Op>) {
          constexpr std::array kKinds{"max_", "avg_", "lp_", "stochastic_", "stochastic_mean_"};
          return std::string(kKinds[static_cast<size_t>(typed.kind)]) + Op::kName;
        } else {
          return std::string(Op::kName);
        }
      },
      operation);
}

KernelInfo describe(const Graph& graph, const Node& node, std::string provider) {
  size_t bytes = 0;
  for (const ValueId value : node.inputs) bytes += graph.values[value].bytes();
  for (const ValueId value : node.outputs) bytes += graph.values[value].bytes();
  return {node.source, name_of(node.operation), std::move(provider), flops_of(graph, node), static_cast<double>(bytes)};
}

bool has_long_sums(const Graph& graph, const Node& node) {
  // A pooling's terms often have one sign, so its errors add up. Those of the others mostly cancel.
  constexpr int64_t kPooledTerms = 1 << 9;
  constexpr int64_t kOtherTerms = 1 << 16;
  const Shape& first = graph.input(node, 0).shape;
  if (const auto* pool = node.as<op::Pool>())
    return pool->kind != op::PoolKind::Max && pool->window.taps() > kPooledTerms;
  if (const auto* pool = node.as<op::PoolGrad>()) {
    return pool->window.output_positions() * pool->window.taps() > kPooledTerms * pool->window.input_positions();
  }
  if (node.as<op::MatMul>() != nullptr) return first.elements() / graph.output(node, 0).shape[0] > kOtherTerms;
  const bool sums_positions = node.as<op::ConvWeightGrad>() != nullptr || node.as<op::BatchNorm>() != nullptr ||
                              node.as<op::BatchNormGrad>() != nullptr;
  return sums_positions && first.positions() > kOtherTerms;
}

void refuse(const Graph& graph, const Node& node, std::string_view backend) {
  const GraphValue& result = graph.output(node, 0);
  fail("{}the {} device has no kernel for {} giving {} {}", node.source.empty() ? "" : node.source + ": ", backend,
       name_of(node.operation), name_of(result.dtype), result.shape.str());
}

}  // namespace tarn
