// What a node says: its inputs and attributes, and the shapes that follow for constants and layers' outputs alike.

#include <algorithm>
#include <charconv>
#include <numeric>

#include "formats/onnx/translation.hpp"
#include "tarn/layers.hpp"
#include "tensor/numbers.hpp"

namespace tarn::onnx {
namespace {

Cut split_part(Call& call) {
  const size_t axis = call.axis(0);
  const int64_t size = call.sizes(0)[axis];
  call.ignore({"num_outputs"});
  const int64_t parts = std::ssize(call.node.outputs);
  const Ints lengths = call.has(1) ? call.array(1).to_vector<int64_t>() : call.get("split", Ints());
  call.graph.spend(std::ssize(lengths));
  if (lengths.empty()) {
    const int64_t first = ceil_div(size, parts) * static_cast<int64_t>(call.output);
    return cut_between(axis, size, first, first + ceil_div(size, parts));
  }
  const auto fits = [&](int64_t length) { return length >= 0 && length <= size; };
  if (std::ssize(lengths) != parts || !std::ranges::all_of(lengths, fits) ||
      std::reduce(lengths.begin(), lengths.end()) != size) {
    fail("its lengths must be one for each output, and add up to {}", size);
  }
  return {axis, std::reduce(lengths.begin(), lengths.begin() + static_cast<int64_t>(call.output)),
          lengths[call.output]};
}

Ints flattened_sizes(Call& call, const Ints& from) {
  const int64_t given = call.integer("axis", 1);
  const size_t axis = given == std::ssize(from) ? from.size() : axis_in(given, from.size());
  return {product_of(std::span(from).first(axis)), product_of(std::span(from).subspan(axis))};
}

Ints squeezed_sizes(Call& call, const Ints& from) {
  std::set<size_t> axes;
  for (const int64_t axis : call.list(1, "axes")) axes.insert(axis_in(axis, from.size()));
  Ints sizes;
  for (size_t axis = 0; axis < from.size(); ++axis) {
    if (axes.contains(axis) && from[axis] != 1) fail("axis {} does not have the size 1", axis);
    if (axes.empty() ? from[axis] != 1 : !axes.contains(axis)) sizes.push_back(from[axis]);
  }
  return sizes;
}

Ints unsqueezed_sizes(Call& call, Ints sizes) {
  const Ints given = call.list(1, "axes");
  if (given.size() > Shape::kMaxRank) fail("a shape is limited to {} axes", Shape::kMaxRank);
  std::set<size_t> axes;
  for (const int64_t axis : given) axes.insert(axis_in(axis, sizes.size() + given.size()));
  if (axes.size() != given.size()) fail("an axis is given twice");
  for (const size_t axis : axes) sizes.insert(sizes.begin() + static_cast<int64_t>(axis), 1);
  return sizes;
}

}  // namespace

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

Ints reshaped_sizes(Call& call) {
  const Ints from = call.sizes(0);
  if (call.node.op == "Flatten") return flattened_sizes(call, from);
  if (call.node.op == "Squeeze") return squeezed_sizes(call, from);
  if (call.node.op == "Unsqueeze") return unsqueezed_sizes(call, from);
  Ints sizes = call.list(1, "shape");
  if (call.integer("allowzero", 0) == 0) {
    for (size_t i = 0; i < std::min(sizes.size(), from.size()); ++i) sizes[i] = sizes[i] == 0 ? from[i] : sizes[i];
  }
  if (const auto open = std::ranges::find(sizes, -1); open != sizes.end()) {
    *open = 1;
    *open = product_of(from) / std::max<int64_t>(product_of(sizes), 1);
  }
  if (sizes.size() > Shape::kMaxRank) fail("a shape is limited to {} axes", Shape::kMaxRank);
  if (product_of(sizes) != product_of(from)) fail("the new shape does not keep the batch and the number of elements");
  return sizes;
}

Ints repeated_sizes(Call& call) {
  Ints sizes = call.sizes(0);
  if (call.node.op == "Expand") return broadcast_sizes(sizes, call.list(1, "shape"));
  const Ints repeats = call.list(1, "repeats");
  if (repeats.size() != sizes.size()) fail("needs a number of repeats for each axis");
  for (size_t axis = 0; axis < sizes.size(); ++axis) sizes[axis] = product_of(Ints{sizes[axis], repeats[axis]});
  return sizes;
}

Array fill_value(Call& call) {
  const Array value = call.get("value", Array({1}, DType::Float32));
  if (value.shape().elements() != 1) fail("its value must be one number");
  return {Shape(), value.dtype(), value.bytes()};
}

DType cast_target(Call& call) {
  call.ignore({"saturate"});  // of 8-bit floats
  if (call.node.op == "Cast") return dtype_of_code(call.integer("to", 0));
  return call.is_constant(1) ? call.array(1).dtype() : DType::Float32;
}

Ints broadcast_sizes(const Ints& first, const Ints& second) {
  if (first.size() < second.size()) return broadcast_sizes(second, first);
  Ints sizes = first;
  for (size_t i = 0; i < second.size(); ++i) {
    int64_t& size = sizes[first.size() - second.size() + i];
    if (size != second[i] && size != 1 && second[i] != 1) fail("the sizes {} and {} do not broadcast", size, second[i]);
    if (size == 1) size = second[i];
  }
  return sizes;
}

std::set<size_t, std::greater<>> reduced_axes(Call& call) {
  const size_t rank = call.sizes(0).size();
  Ints listed = call.list(1, "axes");
  if (call.integer("noop_with_empty_axes", 0) == 0 && listed.empty()) listed = axes_from(0, rank);
  std::set<size_t, std::greater<>> axes;
  for (const int64_t axis : listed) axes.insert(axis_in(axis, rank));
  return axes;
}

Ints transposition(Call& call) {
  Ints reversed = axes_from(0, call.sizes(0).size());
  std::ranges::reverse(reversed);
  return call.get("perm", reversed);
}

Cut cut_between(size_t axis, int64_t size, int64_t start, int64_t end, int64_t step) {
  if (step == 0) fail("a step is zero");
  if (size == 0) return {axis, 0, 0};
  const auto within = [&](int64_t bound, int64_t low, int64_t high) {
    return std::clamp(bound < 0 ? bound + size : bound, low, high);
  };
  step = std::clamp(step, -size, size);
  start = within(start, 0, step > 0 ? size : size - 1);
  end = step > 0 ? within(end, start, size) : within(end, -1, start);
  return {axis, start, ceil_div(std::abs(end - start), std::abs(step)), step};
}

std::vector<Cut> cuts_of(Call& call) {
  if (call.node.op == "Split") return {split_part(call)};
  const Ints starts = call.list(1, "starts");
  const Ints ends = call.list(2, "ends");
  const Ints axes = call.list(3, "axes");
  const Ints steps = call.list(4, "steps");
  const auto fits = [&](const Ints& list) { return list.empty() || list.size() == starts.size(); };
  if (ends.size() != starts.size() || !fits(axes) || !fits(steps)) fail("its lists differ in length");
  const Ints sizes = call.sizes(0);
  std::vector<Cut> cuts;
  for (size_t i = 0; i < starts.size(); ++i) {
    const size_t axis = axis_in(axes.empty() ? static_cast<int64_t>(i) : axes[i], sizes.size());
    if (std::ranges::count(cuts, axis, &Cut::axis) > 0) fail("an axis is given twice");
    cuts.push_back(cut_between(axis, sizes[axis], starts[i], ends[i], steps.empty() ? 1 : steps[i]));
  }
  return cuts;
}

Selection selection_of(Call& call) {
  Ints sizes = call.sizes(0);
  const size_t axis = call.axis(0);
  const int64_t size = sizes[axis];
  const Shape& listed = call.array(1).shape();
  call.graph.spend(listed.elements());
  Ints indices = call.array(1).to_vector<int64_t>();
  for (int64_t& index : indices) {
    if (index < -size || index >= size) fail("the index {} is outside an axis of {}", index, size);
    index += index < 0 ? size : 0;
  }
  sizes.insert(sizes.erase(sizes.begin() + static_cast<int64_t>(axis)), listed.begin(), listed.end());
  return {axis, std::move(indices), std::move(sizes)};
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
