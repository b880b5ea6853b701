// Any layer as ONNX: one function for each operation.

#include <algorithm>
#include <cmath>
#include <set>

#include "formats/onnx/recordings.hpp"
#include "formats/tracing/trace.hpp"
#include "tensor/fail.hpp"
#include "tensor/numbers.hpp"

namespace tarn::onnx {
namespace {

class RecordingWriter {
 public:
  RecordingWriter(Writer& out, Layer& layer, const std::vector<Edge>& inputs, const Initializers& parameters)
      : out_(out), recordings_(out, layer, inputs) {
    for (const Edge& input : inputs) names_.emplace(names_.size(), input.name);
    for (const auto& [key, parameter] : layer.parameters()) {
      for (ValueId id = 0; id < base_.graph.values.size() && parameters.contains(key); ++id) {
        const std::optional<size_t> binding = base_.graph.values[id].binding;
        if (binding && base_.bound[*binding].is(parameter->value)) names_[id] = parameters.at(key);
      }
    }
  }

  std::vector<Edge> write_all() {
    for (const tarn::Node& node : base_.graph.nodes) {
      node_ = &node;
      if (base_.graph.output(node, 0).binding) fail("it changes a tensor in inference, which ONNX cannot say");
      std::visit([&](const auto& operation) { write(operation); }, node.operation);
    }
    std::vector<Edge> edges;
    edges.reserve(base_.results.size());
    for (const ValueId result : base_.results) edges.push_back({name_of_value(result), shape(result).sample()});
    std::string& first = edges.front().name;
    if (out_.nodes().empty() || out_.nodes().back().outputs.front() != first) first = out_.add("Identity", {first});
    return edges;
  }

 private:
  const Shape& shape(ValueId id) const { return base_.shape(id); }
  const Shape& input_shape() const { return shape(node_->inputs.front()); }
  const Shape& output_shape() const { return shape(node_->outputs.front()); }
  void give(const std::string& name, size_t output = 0) { names_[node_->outputs[output]] = name; }
  std::string operand(size_t index = 0) { return name_of_value(node_->inputs[index]); }

  std::vector<std::string> operands() {
    std::vector<std::string> all;
    all.reserve(node_->inputs.size());
    for (const ValueId id : node_->inputs) all.push_back(name_of_value(id));
    return all;
  }

  std::string name_of_value(ValueId id) {
    if (names_.contains(id)) return names_.at(id);
    const std::optional<size_t> binding = base_.graph.values[id].binding;
    if (!binding) fail("it uses a pooling's mask, which has an ONNX form only in max_unpool");
    for (int axis = 0; axis < shape(id).rank(); ++axis) recordings_.expect_fixed(id, axis);
    return names_[id] = out_.constant(base_.bound[*binding].read().as(DType::Float32));
  }

  std::string slice_of_operand(int64_t start, int64_t end, int axis) {
    return out_.add("Slice", {operand(), out_.list({start}), out_.list({end}), out_.list({axis})});
  }

  /// An input of a program on tensors of the shape `whole`. In ONNX, a vector would spread over the last axis.
  std::string program_input(size_t index, const Shape& whole) {
    if (shape(node_->inputs[index]).rank() != 1 || whole.rank() <= 2) return operand(index);
    Ints channels(to_size(whole.rank() - 1), 1);
    channels.front() = -1;
    return out_.reshape(operand(index), channels);
  }

  /// Instruction `number` of a Map, on the operands `x`.
  std::string instruction(const op::Map& map, size_t number, const std::vector<std::string>& x) {
    const Instruction& step = map.program.code[number];
    const char* const op = tracing::spelling_of(step).onnx;
    const double k = step.constant;
    switch (step.opcode) {
      case Opcode::Input: return program_input(step.operands[0], map.shape);
      case Opcode::Constant: return recordings_.constant(to_size(node_ - base_.graph.nodes.data()), number);
      case Opcode::Less:
      case Opcode::Equal: return out_.cast(out_.add(op, x), kFloatCode);
      case Opcode::Select: return out_.add(op, {out_.cast(x[0], kBoolCode), x[1], x[2]});
      case Opcode::Clamp:
        return out_.add("Where", {out_.add("Less", {x[0], x[1]}), x[1], out_.add("Min", {x[0], x[2]})});
      case Opcode::Rectify:
        return k == 0 ? out_.add("Relu", x) : out_.add("LeakyRelu", x, {{"alpha", static_cast<float>(k)}});
      case Opcode::RectifyGrad:
        return out_.add("Where",
                        {out_.add("Greater", {x[1], out_.number(0)}), x[0], out_.add("Mul", {x[0], out_.number(k)})});
      default: return out_.add(op, x);
    }
  }

  void write(const op::Map& map) {
    std::vector<std::string> terms;
    std::set<size_t> whole;  // the terms that already have the shape of the results
    for (const auto& [opcode, from, constant] : map.program.code) {
      std::vector<std::string> x;
      for (const size_t source : std::span(from).first(arity(opcode))) {
        x.push_back(terms[source]);
        if (whole.contains(source)) whole.insert(terms.size());
      }
      if (opcode == Opcode::Input && shape(node_->inputs[from[0]]) == map.shape) whole.insert(terms.size());
      terms.push_back(instruction(map, terms.size(), x));
    }
    for (size_t i = 0; const size_t result : map.program.results) {
      const std::string& name = terms[result];
      give(whole.contains(result) ? name : out_.add("Expand", {name, recordings_.sizes(node_->outputs[i])}), i);
      ++i;
    }
  }

  void write(const op::Conv& conv) {
    give(out_.add("Conv", operands(), window_attributes(conv.window, {{"group", conv.groups}})));
  }

  void write(const op::ConvInputGrad& conv) {
    const Attributes own{{"group", conv.groups}, {"output_padding", tracing::output_padding(conv.window)}};
    give(out_.add("ConvTranspose", operands(), window_attributes(conv.window, own)));
  }

  void write(const op::MatMul& product) {
    give(out_.add("Gemm", operands(),
                  {{"transA", int64_t{product.transpose_a}}, {"transB", int64_t{product.transpose_b}}}));
  }

  void write(const op::BatchMatMul& product) {
    const auto matrix = [&](size_t index, bool transposed) {
      return transposed ? out_.add("Transpose", {operand(index)}, {{"perm", Ints{0, 2, 1}}}) : operand(index);
    };
    give(out_.add("MatMul", {matrix(0, product.transpose_a), matrix(1, product.transpose_b)}));
  }

  void write(const op::Pool& pool) { give(write_pool(out_, operand(), pool)); }
  void write(const op::Softmax& /*softmax*/) { give(out_.add("Softmax", operands(), {{"axis", int64_t{1}}})); }
  void write(const op::Concat& /*concat*/) { give(out_.add("Concat", operands(), {{"axis", int64_t{1}}})); }

  void write(const op::Unpool& unpool) {
    const ValueId mask = node_->inputs[unpool.kMask];
    const auto pool =
        std::ranges::find(base_.graph.nodes, mask, [](const tarn::Node& node) { return node.outputs.back(); });
    const op::Pool* const kind = pool != base_.graph.nodes.end() ? pool->as<op::Pool>() : nullptr;
    if (kind == nullptr || kind->kind != op::PoolKind::Max) fail("it unpools by the mask of no max_pool");
    write_unpool(out_, {{}, {}, name_of_value(pool->inputs.front()), output_shape().sample(), operand()},
                 unpool.window);
    give(out_.nodes().back().outputs.front());
  }

  /// The file keeps whole numbers as floats too.
  void write(const op::Cast& /*cast*/) {
    const bool truncates = base_.graph.output(*node_, 0).dtype == DType::Int32;
    give(truncates ? out_.cast(out_.cast(operand(), kInt64Code), kFloatCode) : operand());
  }

  void write(const op::Lookup& lookup) {
    const std::string rows =
        out_.add("Gather", {operand(lookup.kTable), out_.cast(operand(lookup.kIndices), kInt64Code)});
    const bool is_spatial = shape(node_->inputs[lookup.kIndices]).rank() == 2;
    give(is_spatial ? out_.add("Transpose", {rows}, {{"perm", Ints{0, 2, 1}}}) : rows);
  }

  void write(const op::Slice& slice) {
    recordings_.expect_fixed(node_->inputs.front(), 1);
    give(slice_of_operand(slice.first, slice.first + output_shape().channels(), 1));
  }

  void write(const op::Rearrange& rearrange) {
    const bool repeats = output_shape().elements() > input_shape().elements();
    give(
        rearrange.order.empty()
            ? out_.add(repeats ? "Expand" : "Reshape", {operand(), recordings_.sizes(node_->outputs.front(), !repeats)})
            : out_.add("Transpose", operands(), {{"perm", Ints(rearrange.order.begin(), rearrange.order.end())}}));
  }

  void write(const op::Reduce& reduce) {
    Ints axes;
    for (int axis = 0; axis < input_shape().rank(); ++axis) {
      if (input_shape()[axis] != output_shape()[axis]) axes.push_back(axis);
    }
    give(reduce.is_max ? out_.add("ReduceMax", operands(), {{"axes", axes}})
                       : out_.add("ReduceSum", {operand(), out_.list(axes)}));
  }

  void write(const op::Resample& resample) {
    recordings_.expect_fixed(node_->inputs.front(), resample.axis);
    const auto* padding = std::get_if<op::AxisTerms::Padded>(&resample.terms->origin);
    const auto* how = std::get_if<ops::Interpolation>(&resample.terms->origin);
    std::string whole;
    if (padding != nullptr) whole = padded(resample, *padding);
    if (how != nullptr && resample.axis > 1) whole = resized(resample.axis, *how);
    give(whole.empty() ? gathered_terms(resample) : whole);
  }

  /// Empty if ONNX would crop in another way.
  std::string padded(const op::Resample& resample, const op::AxisTerms::Padded& padding) {
    const auto [before, after] = padding.sides;
    if (std::min(before, after) < 0 && padding.mode != ops::PadMode::Constant) return {};
    if (padding.mode == ops::PadMode::Circular) {
      std::vector parts{operand()};
      if (before > 0) parts.insert(parts.begin(), slice_of_operand(-before, INT64_MAX, resample.axis));
      if (after > 0) parts.push_back(slice_of_operand(0, after, resample.axis));
      return out_.add("Concat", parts, {{"axis", int64_t{resample.axis}}});
    }
    Ints pads(2 * to_size(input_shape().rank()));
    pads[to_size(resample.axis)] = before;
    pads[to_size(resample.axis + input_shape().rank())] = after;
    return out_.add("Pad", {operand(), out_.list(pads), out_.number(resample.fill)},
                    {{"mode", std::string(kPadModeNames.at(static_cast<size_t>(padding.mode)))}});
  }

  /// Empty where a runtime's float32 might round to another size or another entry.
  std::string resized(int axis, const ops::Interpolation& how) {
    const Attributes attributes = resize_attributes(how.linear, how.align_corners);
    const ValueId result = node_->outputs.front();
    // With aligned corners only the sizes count, and runtimes disagree on a scale that gives no whole size.
    if (how.scale && !how.align_corners) {
      if (*how.scale != std::floor(*how.scale) && std::log2(*how.scale) != std::floor(std::log2(*how.scale))) return {};
      std::vector<float> scales(to_size(input_shape().rank()), 1);
      scales[to_size(axis)] = static_cast<float>(*how.scale);
      return out_.add("Resize", {operand(), "", out_.along(0, 1, scales)}, attributes);
    }
    const auto own_sizes = [&](int64_t start, int64_t end) {
      return out_.add("Shape", {operand()}, {{"start", start}, {"end", end}});
    };
    const std::string size = recordings_.size(result, axis);
    if (how.linear) {
      std::vector sizes{own_sizes(0, axis), size};
      if (axis + 1 < input_shape().rank()) sizes.push_back(own_sizes(axis + 1, input_shape().rank()));
      return out_.add("Resize", {operand(), "", "", out_.add("Concat", sizes, {{"axis", int64_t{0}}})}, attributes);
    }
    const auto whole = [&](int64_t number) { return out_.constant(Array({}, Ints{number})); };
    const std::string indices = out_.add("Range", {whole(0), out_.add("Squeeze", {size}), whole(1)});
    const std::string sources = out_.add("Div", {out_.add("Mul", {indices, own_sizes(axis, axis + 1)}), size});
    return out_.add("Gather", {operand(), sources}, {{"axis", int64_t{axis}}});
  }

  /// One Gather for every entry's first term, one for the second, and so on.
  std::string gathered_terms(const op::Resample& resample) {
    const auto& [starts, sources, weights, origin] = *resample.terms;
    const auto along = [&](const std::vector<float>& values) {
      return out_.along(resample.axis, input_shape().rank(), values);
    };
    std::vector<float> counts;
    for (size_t entry = 1; entry < starts.size(); ++entry)
      counts.push_back(static_cast<float>(starts[entry] - starts[entry - 1]));
    std::string total;
    for (int32_t term = 0; term == 0 || static_cast<float>(term) < std::ranges::max(counts); ++term) {
      Ints indices;
      std::vector<float> shares;
      for (size_t entry = 0; entry < counts.size(); ++entry) {
        const size_t at = to_size(starts[entry] + term);
        const bool has_term = at < to_size(starts[entry + 1]);
        indices.push_back(has_term ? sources[at] : (counts[entry] > 0 ? sources[to_size(starts[entry])] : 0));
        shares.push_back(has_term ? static_cast<float>(weights[at]) : (counts[entry] > 0 ? 0.F : 1.F));
      }
      std::string part = out_.add("Gather", {operand(), out_.list(indices)}, {{"axis", int64_t{resample.axis}}});
      if (std::ranges::count(shares, 1) < std::ssize(shares)) part = out_.add("Mul", {part, along(shares)});
      total = term == 0 ? part : out_.add("Add", {total, part});
    }
    if (std::ranges::min(counts) > 0) return total;
    return out_.add("Where", {out_.cast(along(counts), kBoolCode), total, out_.number(resample.fill)});
  }

  template <class Other>
  void write(const Other& /*operation*/) {
    fail("the operation {} has no ONNX form", Other::kName);
  }

  Writer& out_;
  Recordings recordings_;
  const Recording& base_ = recordings_.base();
  std::map<ValueId, std::string> names_;
  const tarn::Node* node_ = nullptr;
};

}  // namespace

std::vector<Edge> write_recorded(Writer& out, Layer& layer, const std::vector<Edge>& inputs,
                                 const Initializers& parameters) {
  return RecordingWriter(out, layer, inputs, parameters).write_all();
}

}  // namespace tarn::onnx
