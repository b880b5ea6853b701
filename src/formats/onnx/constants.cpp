// The operators that exporters apply to shapes and weights, computed during the import.

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>

#include "formats/onnx/translation.hpp"
#include "tensor/numbers.hpp"

namespace tarn::onnx {
namespace {

int64_t product(std::span<const int64_t> sizes) {
  int64_t count = 1;
  for (const int64_t size : sizes) {
    if (size < 0 || __builtin_mul_overflow(count, size, &count)) fail("the size {} is not valid", size);
  }
  return count;
}

Ints strides_of(const Shape& shape) {
  Ints strides(to_size(shape.rank()), 1);
  for (int axis = shape.rank() - 1; axis > 0; --axis) strides[to_size(axis - 1)] = strides[to_size(axis)] * shape[axis];
  return strides;
}

/// An array whose element `i` is element `source(i)` of `from`.
template <class Source>
Array pick(Translation& graph, const Array& from, const Shape& shape, Source source) {
  graph.spend(shape.elements());
  Array result(shape, from.dtype());
  const size_t width = size_of(from.dtype());
  for (int64_t i = 0, count = shape.elements(); i < count; ++i) {
    std::memcpy(&result.bytes()[to_size(i) * width], &from.bytes()[to_size(source(i)) * width], width);
  }
  return result;
}

/// The elements of `from` that lie at these steps from `first`.
Array strided(Translation& graph, const Array& from, const Ints& sizes, const Ints& steps, int64_t first = 0) {
  return pick(graph, from, Shape(sizes), [&](int64_t index) {
    int64_t at = first;
    for (size_t axis = sizes.size(); axis-- > 0; index /= sizes[axis]) at += index % sizes[axis] * steps[axis];
    return at;
  });
}

Array expanded(Translation& graph, const Array& from, const Ints& sizes) {
  Ints steps = strides_of(from.shape());
  for (size_t axis = 0; axis < steps.size(); ++axis) steps[axis] *= from.shape()[static_cast<int>(axis)] == 1 ? 0 : 1;
  steps.insert(steps.begin(), sizes.size() - steps.size(), 0);
  return strided(graph, from, sizes, steps);
}

Array copy_as(Call& call, DType dtype) {
  call.graph.spend(call.array(0).shape().elements());
  return call.array(0).as(dtype);
}

Array constant(Call& call) {
  if (const auto* array = call.find<Array>("value")) return *array;
  if (const auto* whole = call.find<int64_t>("value_int")) return {{}, Ints{*whole}};
  if (const auto* number = call.find<float>("value_float")) return {{}, std::vector{*number}};
  if (const auto* list = call.find<Ints>("value_ints")) return {{std::ssize(*list)}, *list};
  if (const auto* list = call.find<std::vector<float>>("value_floats")) return {{std::ssize(*list)}, *list};
  fail("only numbers are supported");
}

Array constant_of_shape(Call& call) {
  const Array value = call.get("value", Array({1}, DType::Float32));
  if (value.shape().elements() != 1) fail("its value must be one number");
  return pick(call.graph, value, Shape(call.list(0, "shape")), [](int64_t /*index*/) { return 0; });
}

Array range(Call& call) {
  const auto number = [&](size_t index) {
    if (call.array(index).shape().elements() != 1) fail("its input \"{}\" must be one number", call.input(index));
    return call.array(index).to_vector<double>().front();
  };
  const double start = number(0);
  const double step = number(2);
  const double count = std::ceil((number(1) - start) / step);
  if (!(count <= Shape::kMaxElements)) fail("has no end within the limit of {} elements", Shape::kMaxElements);
  const Shape shape{static_cast<int64_t>(std::max(count, 0.0))};
  call.graph.spend(shape.elements());
  std::vector<double> values(to_size(shape.elements()));
  for (size_t i = 0; i < values.size(); ++i) values[i] = start + static_cast<double>(i) * step;
  return Array(shape, values).as(call.array(0).dtype());
}

/// A bound of a slice, from the front and within `[low, high]`.
int64_t bound_in(int64_t bound, int64_t size, int64_t low, int64_t high) {
  return std::min(std::max(bound < 0 ? bound + size : bound, low), high);
}

Array shape(Call& call) {
  const Ints sizes = call.sizes(0);
  const int64_t rank = std::ssize(sizes);
  const int64_t start = bound_in(call.integer("start", 0), rank, 0, rank);
  const int64_t end = bound_in(call.integer("end", rank), rank, start, rank);
  return {{end - start}, Ints(sizes.begin() + start, sizes.begin() + end)};
}

Array reshape_constant(Call& call) {
  const Shape shape(reshaped_sizes(call));
  call.graph.spend(shape.elements());
  return {shape, call.array(0).dtype(), call.array(0).bytes()};
}

Array gather(Call& call) {
  Ints sizes = call.sizes(0);
  const size_t axis = axis_in(call.integer("axis", 0), sizes.size());
  const int64_t size = sizes[axis];
  const int64_t inner = strides_of(call.array(0).shape())[axis];
  const Shape& listed = call.array(1).shape();
  call.graph.spend(listed.elements());
  Ints indices = call.array(1).to_vector<int64_t>();
  for (int64_t& index : indices) {
    if (index < -size || index >= size) fail("the index {} is outside an axis of {}", index, size);
    index += index < 0 ? size : 0;
  }
  sizes.insert(sizes.erase(sizes.begin() + static_cast<int64_t>(axis)), listed.begin(), listed.end());
  return pick(call.graph, call.array(0), Shape(sizes), [&](int64_t i) {
    const int64_t row = i / inner;
    return (row / std::ssize(indices) * size + indices[to_size(row) % indices.size()]) * inner + i % inner;
  });
}

Array concat_constants(Call& call) {
  const Array& first = call.array(0);
  Ints sizes = call.sizes(0);
  const size_t axis = axis_in(call.integer("axis", 0), sizes.size());
  const auto without_axis = [&](const Array& part) { return part.shape().with(static_cast<int>(axis), 0); };
  sizes[axis] = 0;
  for (size_t i = 0; i < call.node.inputs.size(); ++i) {
    if (call.array(i).dtype() != first.dtype() || without_axis(call.array(i)) != without_axis(first)) {
      fail("its inputs differ in shape or type");
    }
    sizes[axis] += call.sizes(i)[axis];
  }
  const Shape joined(sizes);
  const size_t rows = to_size(product(std::span(sizes).first(axis)));
  call.graph.spend(joined.elements() + static_cast<int64_t>(rows * call.node.inputs.size()));
  std::vector<std::byte> bytes;
  for (size_t row = 0; row < rows; ++row) {
    for (size_t i = 0; i < call.node.inputs.size(); ++i) {
      const size_t width = call.array(i).bytes().size() / rows;
      std::ranges::copy(call.array(i).bytes().subspan(row * width, width), std::back_inserter(bytes));
    }
  }
  return {joined, first.dtype(), bytes};
}

Array slice(Call& call) {
  const Ints starts = call.list(1, "starts");
  const Ints ends = call.list(2, "ends");
  const Ints axes = call.list(3, "axes");
  const Ints steps = call.list(4, "steps");
  const auto fits = [&](const Ints& list) { return list.empty() || list.size() == starts.size(); };
  if (ends.size() != starts.size() || !fits(axes) || !fits(steps)) fail("its lists differ in length");
  Ints sizes = call.sizes(0);
  Ints strides = strides_of(call.array(0).shape());
  int64_t first = 0;
  for (size_t i = 0; i < starts.size(); ++i) {
    const size_t axis = axis_in(axes.empty() ? static_cast<int64_t>(i) : axes[i], sizes.size());
    const int64_t size = sizes[axis];
    if (!steps.empty() && steps[i] == 0) fail("a step is zero");
    if (size == 0) continue;
    const int64_t step = steps.empty() ? 1 : std::clamp(steps[i], -size, size);
    const int64_t start = bound_in(starts[i], size, 0, step > 0 ? size : size - 1);
    const int64_t end = step > 0 ? bound_in(ends[i], size, start, size) : bound_in(ends[i], size, -1, start);
    sizes[axis] = ceil_div(std::abs(end - start), std::abs(step));
    first += start * strides[axis];
    strides[axis] *= sizes[axis] > 1 ? step : 1;
  }
  return strided(call.graph, call.array(0), sizes, strides, first);
}

Array transpose(Call& call) {
  Ints reversed(call.sizes(0).size());
  std::iota(reversed.rbegin(), reversed.rend(), 0);
  return transposed(call.graph, call.array(0), call.get("perm", reversed));
}

/// `formula` on the elements of the first `Count` inputs, which broadcast. Doubles hold every size exactly.
template <size_t Count, class Formula>
Array elementwise(Call& call, DType dtype, Formula formula) {
  Ints sizes;
  for (size_t i = 0; i < Count; ++i) sizes = broadcast_sizes(sizes, call.sizes(i));
  std::array<std::vector<double>, Count> operands;
  for (size_t i = 0; i < Count; ++i) operands[i] = expanded(call.graph, call.array(i), sizes).to_vector<double>();
  for (size_t at = 0; at < operands[0].size(); ++at) {
    const double value = std::apply([&](const auto&... each) { return formula(each[at]...); }, operands);
    operands[0][at] = is_floating(dtype) ? value : std::trunc(value);
  }
  return Array(Shape(sizes), operands[0]).as(dtype);
}

template <class Formula>
Array arithmetic(Call& call) {
  return elementwise<2>(call, call.array(0).dtype(), Formula());
}

Array cast_constant(Call& call) {
  constexpr int64_t kBoolean = 9;
  const DType dtype = cast_target(call);
  if (call.integer("to", 0) == kBoolean) return elementwise<1>(call, DType::UInt8, [](double x) { return x != 0; });
  const bool truncates = is_floating(call.array(0).dtype()) && !is_floating(dtype);
  return truncates ? elementwise<1>(call, dtype, [](double x) { return x; }) : copy_as(call, dtype);
}

Ints flattened_sizes(Call& call, const Ints& from) {
  const int64_t given = call.integer("axis", 1);
  const size_t axis = given == std::ssize(from) ? from.size() : axis_in(given, from.size());
  return {product(std::span(from).first(axis)), product(std::span(from).subspan(axis))};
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
    *open = product(from) / std::max<int64_t>(product(sizes), 1);
  }
  if (product(sizes) != product(from)) fail("the new shape does not keep the batch and the number of elements");
  return sizes;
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

Array transposed(Translation& graph, const Array& array, const Ints& order) {
  const Ints from = strides_of(array.shape());
  Ints axes(from.size());
  std::iota(axes.begin(), axes.end(), 0);
  if (!std::ranges::is_permutation(order, axes)) fail("perm must list each axis once");
  Ints sizes;
  Ints steps;
  for (const int64_t axis : order) {
    sizes.push_back(array.shape()[static_cast<int>(axis)]);
    steps.push_back(from[to_size(axis)]);
  }
  return strided(graph, array, sizes, steps);
}

const std::map<std::string, Array (*)(Call&)>& constant_operators() {
  static const std::map<std::string, Array (*)(Call&)> operators{
      {"Add", arithmetic<std::plus<>>},
      {"Cast", cast_constant},
      {"CastLike", cast_constant},
      {"Concat", concat_constants},
      {"Constant", constant},
      {"ConstantOfShape", constant_of_shape},
      {"Div", arithmetic<std::divides<>>},
      {"Equal", [](Call& call) { return elementwise<2>(call, DType::UInt8, std::equal_to<>()); }},
      {"Expand",
       [](Call& call) {
         return expanded(call.graph, call.array(0), broadcast_sizes(call.sizes(0), call.list(1, "shape")));
       }},
      {"Flatten", reshape_constant},
      {"Floor",
       [](Call& call) { return elementwise<1>(call, call.array(0).dtype(), [](double x) { return std::floor(x); }); }},
      {"Gather", gather},
      {"Identity", [](Call& call) { return copy_as(call, call.array(0).dtype()); }},
      {"Mul", arithmetic<std::multiplies<>>},
      {"Range", range},
      {"Reshape", reshape_constant},
      {"Shape", shape},
      {"Slice", slice},
      {"Squeeze", reshape_constant},
      {"Sub", arithmetic<std::minus<>>},
      {"Transpose", transpose},
      {"Unsqueeze", reshape_constant},
      {"Where",
       [](Call& call) {
         return elementwise<3>(call, call.array(1).dtype(),
                               [](double test, double a, double b) { return test != 0 ? a : b; });
       }},
  };
  return operators;
}

}  // namespace tarn::onnx
