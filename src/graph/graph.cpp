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
        } else {
          return 0.0;
        }
      },
      node.operation);
}

}  // namespace

double op::flops_of(const Convolution& conv, int64_t batch) {
  const int64_t per_cell = conv.window.taps() * (conv.in_channels / conv.groups) * conv.out_channels;
  return 2 * static_cast<double>(batch * conv.window.output_cells()) * static_cast<double>(per_cell);
}

DType op::mask_type(const Window& window) { return window.taps() <= 255 ? DType::UInt8 : DType::Int32; }

bool Node::reads(ValueId value) const { return std::ranges::find(inputs, value) != inputs.end(); }
bool Node::writes(ValueId value) const { return std::ranges::find(outputs, value) != outputs.end(); }

ValueId Graph::add_value(const Shape& shape, DType dtype) {
  values.push_back({shape, dtype});
  return values.size() - 1;
}

std::vector<size_t> Graph::readers(ValueId value) const {
  std::vector<size_t> found;
  for (size_t i = 0; i < nodes.size(); ++i) {
    if (nodes[i].reads(value)) found.push_back(i);
  }
  return found;
}

std::optional<size_t> Graph::writer(ValueId value, size_t reader) const {
  for (size_t i = reader; i-- > 0;) {
    if (nodes[i].writes(value)) return i;
  }
  return std::nullopt;
}

bool Graph::has_one_use(ValueId value) const { return !values[value].binding && readers(value).size() == 1; }

bool Graph::can_delay(size_t from, size_t to) const {
  return std::ranges::none_of(nodes[from].inputs, [&](ValueId input) {
    const auto last = values[input].binding ? writer(input, to) : std::nullopt;
    return last && *last >= from;
  });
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

void refuse(const Graph& graph, const Node& node, std::string_view backend) {
  const Value& result = graph.output(node, 0);
  fail("{}the {} device has no kernel for {} giving {} {}", node.source.empty() ? "" : node.source + ": ", backend,
       name_of(node.operation), name_of(result.dtype), result.shape.str());
}

}  // namespace tarn
