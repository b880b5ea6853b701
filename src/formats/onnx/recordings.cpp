#include "formats/onnx/recordings.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "graph/recorder.hpp"
#include "tensor/fail.hpp"

namespace tarn::onnx {
namespace {

/// A batch of one would pass for an axis that broadcasts.
constexpr int64_t kRecordedBatch = 2;

Shapes batches_of(const std::vector<Edge>& inputs, int doubled_axis = -1) {
  Shapes shapes;
  for (const Edge& input : inputs) {
    Shape& shape = shapes.emplace_back(input.sample.batched(kRecordedBatch));
    const bool doubles = doubled_axis >= 0 && doubled_axis < shape.rank() && shape[doubled_axis] > 1;
    if (doubles) shape = shape.with(doubled_axis, 2 * shape[doubled_axis]);
  }
  return shapes;
}

bool differs_only_in_numbers(const tarn::Node& a, const tarn::Node& b) {
  if (a.operation.index() != b.operation.index() || a.inputs != b.inputs) return false;
  const auto is_alike = [](const Instruction& one, const Instruction& other) {
    return one == other || (one.opcode == Opcode::Constant && other.opcode == Opcode::Constant);
  };
  return a.as<op::Map>() == nullptr ||
         std::ranges::equal(a.as<op::Map>()->program.code, b.as<op::Map>()->program.code, is_alike);
}

[[noreturn]] void refuse_batch() { fail("what it computes depends on the batch size, which an ONNX file leaves open"); }

}  // namespace

Recording::Recording(Layer& layer, const Shapes& inputs) {
  Recorder recorder(graph, layer.device());
  Tensors symbols;
  for (const Shape& input : inputs) symbols.push_back(recorder.tensor_of(graph.add_value(input)));
  const Tensors outputs = layer.forward_all(symbols, Mode::Inference);
  for (size_t i = 0; i < layer.output_names().size(); ++i) results.push_back(recorder.value_of(outputs[i]));
  bound = recorder.bound();
}

// What a spatial axis does here is a guess. The export leaves an axis open only if other sizes give the same nodes.
Recordings::Recordings(Writer& out, Layer& layer, const std::vector<Edge>& inputs)
    : out_(out), inputs_(inputs), base_(layer, batches_of(inputs)) {
  for (int axis = 0; axis < (out.for_any_size() ? base_.shape(0).rank() : 1); axis += axis == 0 ? 2 : 1) {
    try {
      Recording other(layer, batches_of(inputs, axis));
      if (!std::ranges::equal(base_.graph.nodes, other.graph.nodes, differs_only_in_numbers)) refuse_batch();
      doubled_.emplace(axis, std::move(other));
    } catch (const Error&) {
      if (axis == 0) throw;
    }
  }
}

Recordings::Powers Recordings::powers_of(const std::function<double(const Recording&)>& number) const {
  Powers powers;
  for (const auto& [axis, other] : doubled_) {
    if (number(other) == number(base_) || std::isnan(number(base_))) continue;
    int exponent = 0;
    if (std::frexp(number(other) / number(base_), &exponent) == 0.5) {
      powers[axis] = exponent - 1;
    } else if (axis == 0) {
      refuse_batch();
    }
  }
  return powers;
}

Recordings::Powers Recordings::powers_of(ValueId value, int axis) const {
  return powers_of([&](const Recording& each) { return static_cast<double>(each.shape(value)[axis]); });
}

void Recordings::expect_fixed(ValueId value, int axis) const {
  if (powers_of(value, axis).contains(0)) refuse_batch();
}

std::pair<int64_t, std::string> Recordings::input_size(int axis, int64_t wanted) {
  const auto claim = [&](const Edge& input) {
    const int64_t size = input.sample.batched(kRecordedBatch)[axis];
    return std::pair(size == wanted, size > 1);
  };
  const Edge& input = *std::ranges::max_element(inputs_, {}, claim);
  return {input.sample.batched(kRecordedBatch)[axis],
          out_.add("Shape", {input.name}, {{"start", int64_t{axis}}, {"end", int64_t{axis + 1}}})};
}

std::string Recordings::size(ValueId value, int axis) {
  int64_t factor = base_.shape(value)[axis];
  int64_t divisor = 1;
  std::string product;
  for (const auto& [source, power] : powers_of(value, axis)) {
    if (power < 0) fail("one of its sizes shrinks as its input grows");
    const auto [number, name] = input_size(source, base_.shape(value)[axis]);
    for (int i = 0; i < power; ++i) {
      product = product.empty() ? name : out_.add("Mul", {product, name});
      divisor *= number / std::gcd(number, factor);
      factor /= std::gcd(number, factor);
    }
  }
  if (product.empty()) return out_.list({factor});
  if (factor > 1) product = out_.add("Mul", {product, out_.list({factor})});
  return divisor > 1 ? out_.add("Div", {product, out_.list({divisor})}) : product;
}

std::string Recordings::sizes(ValueId value, bool for_reshape) {
  Ints fixed = sizes_of(base_.shape(value));
  for (int axis = 0; int64_t & entry : fixed) entry = powers_of(value, axis++).empty() ? entry : -1;
  if (std::ranges::count(fixed, -1) <= (for_reshape ? 1 : 0)) return out_.list(fixed);
  std::vector<std::string> parts(fixed.size());
  for (int axis = 0; std::string & part : parts) part = size(value, axis++);
  return out_.add("Concat", parts, {{"axis", int64_t{0}}});
}

std::string Recordings::constant(size_t node, size_t instruction) {
  const auto number = [&](const Recording& each) {
    return each.graph.nodes[node].as<op::Map>()->program.code[instruction].constant;
  };
  double factor = number(base_);
  std::vector<std::pair<const char*, std::string>> steps;
  for (const auto& [source, power] : powers_of(number)) {
    const auto [size, name] = input_size(source);
    factor /= std::pow(static_cast<double>(size), power);
    steps.insert(steps.end(), static_cast<size_t>(std::abs(power)),
                 {power > 0 ? "Mul" : "Div", out_.cast(name, kFloatCode)});
  }
  std::string result = out_.number(factor);
  for (const auto& [op, name] : steps) result = out_.add(op, {result, name});
  return result;
}

}  // namespace tarn::onnx
