// Reads a node's inputs and attributes, and writes what they say as a layer's options.

#include <algorithm>
#include <charconv>

#include "formats/onnx/translation.hpp"
#include "tarn/layers.hpp"
#include "tensor/numbers.hpp"

namespace tarn::onnx {

const std::string& Call::input(size_t index) const {
  if (!has(index)) fail("its input {} is missing", index);
  return node.inputs[index];
}

const Constant& Call::constant(size_t index) const {
  if (!is_constant(index)) fail("its input \"{}\" must be a constant", input(index));
  return std::get<Constant>(graph.value(input(index)));
}

Array Call::weights(size_t index, const Shape& shape) const {
  if (array(index).shape() != shape) {
    fail("\"{}\" must have the shape {}, got {}", input(index), shape.str(), array(index).shape().str());
  }
  graph.spend(shape.elements());
  return array(index).as(DType::Float32);
}

Ints Call::sizes(size_t index) const {
  return is_constant(index) ? sizes_of(array(index).shape()) : graph.sizes(variable(index));
}

std::vector<Variable> Call::variables() const {
  std::vector<Variable> all{variable()};
  while (all.size() < node.inputs.size()) all.push_back(variable(all.size()));
  return all;
}

size_t Call::axis(int64_t fallback) { return axis_in(integer("axis", fallback), sizes(0).size()); }

Ints Call::list(size_t index, const std::string& name) {
  if (!has(index)) return get(name, Ints());
  if (array(index).shape().elements() > 2 * int64_t{Shape::kMaxRank})
    fail("its input \"{}\" is too long", input(index));
  return array(index).to_vector<int64_t>();
}

double Call::scalar(size_t index) const {
  if (array(index).shape().elements() != 1) fail("its input \"{}\" must be one number", input(index));
  return array(index).to_vector<double>().front();
}

double Call::number(size_t index, const std::string& name, double fallback) {
  return shortest(has(index) ? scalar(index) : get(name, static_cast<float>(fallback)));
}

void Call::expect(const std::string& name, int64_t value) {
  if (integer(name, value) != value) fail("{} = {} is not supported", name, integer(name, value));
}

void Call::check_all_read() const {
  for (const auto& [name, attribute] : node.attributes) {
    if (!read_.contains(name)) fail("the attribute {} is not supported", name);
  }
}

size_t axis_in(int64_t axis, size_t rank) {
  const auto count = static_cast<int64_t>(rank);
  if (axis < -count || axis >= count) fail("a tensor of {} axes has no axis {}", rank, axis);
  return to_size(axis < 0 ? axis + count : axis);
}

double shortest(double value) {
  const std::string text = fmt::format("{}", static_cast<float>(value));
  std::from_chars(text.data(), text.data() + text.size(), value);
  return value;
}

Setting per_axis(const Ints& values) {
  const bool all_equal = !values.empty() && std::ranges::count(values, values.front()) == std::ssize(values);
  return all_equal ? encode(values.front()) : encode(values);
}

Setting padding_setting(const std::vector<Padding::Sides>& axes) {
  Padding padding;
  padding.axes = axes;
  if (std::ranges::count(axes, Padding::Sides(axes.front().before)) == std::ssize(axes)) padding = axes.front().before;
  return encode(padding);
}

}  // namespace tarn::onnx
