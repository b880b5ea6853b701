// The operators that exporters apply to shapes and weights, computed during the import.

#include <Eigen/Core>
#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <numeric>

#include "formats/onnx/translation.hpp"
#include "tensor/numbers.hpp"

namespace tarn::onnx {
namespace {

Ints strides_of(const Ints& sizes) {
  Ints strides(sizes.size());
  std::exclusive_scan(sizes.rbegin(), sizes.rend(), strides.rbegin(), int64_t{1}, std::multiplies());
  return strides;
}

/// An array of these sizes, whose elements are taken from `from`. Each axis adds `offset(axis, position)` to the index.
template <class Offset>
Array pick(Builder& graph, const Array& from, const Ints& sizes, Offset offset) {
  const Shape shape(sizes);
  graph.spend(shape.elements());
  Array result(shape, from.dtype());
  const size_t width = size_of(from.dtype());
  for (int64_t i = 0, count = shape.elements(); i < count; ++i) {
    int64_t source = 0;
    int64_t rest = i;
    for (size_t axis = sizes.size(); axis-- > 0; rest /= sizes[axis]) source += offset(axis, rest % sizes[axis]);
    std::memcpy(&result.bytes()[to_size(i) * width], &from.bytes()[to_size(source) * width], width);
  }
  return result;
}

/// `from`, repeated along each axis up to these sizes. That is both broadcasting and tiling.
Array repeated(Builder& graph, const Array& from, const Ints& sizes) {
  Ints own = sizes_of(from.shape());
  own.insert(own.begin(), sizes.size() - own.size(), 1);
  const Ints strides = strides_of(own);
  return pick(graph, from, sizes, [&](size_t axis, int64_t position) { return position % own[axis] * strides[axis]; });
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
  const Array value = fill_value(call);
  return repeated(call.graph, value, call.list(0, "shape"));
}

Array range(Call& call) {
  const double start = call.scalar(0);
  const double step = call.scalar(2);
  const double count = std::ceil((call.scalar(1) - start) / step);
  if (!(count <= Shape::kMaxElements)) fail("has no end within the limit of {} elements", Shape::kMaxElements);
  const Shape shape{static_cast<int64_t>(std::max(count, 0.0))};
  call.graph.spend(shape.elements());
  std::vector<double> values(to_size(shape.elements()));
  for (size_t i = 0; i < values.size(); ++i) values[i] = start + static_cast<double>(i) * step;
  return Array(shape, values).as(call.array(0).dtype());
}

Array shape(Call& call) {
  const Ints sizes = call.sizes(0);
  const Cut cut = cut_between(0, std::ssize(sizes), call.integer("start", 0), call.integer("end", INT64_MAX));
  return {{cut.count}, Ints(sizes.begin() + cut.first, sizes.begin() + cut.first + cut.count)};
}

Array reshape_constant(Call& call) {
  const Shape shape(reshaped_sizes(call));
  call.graph.spend(shape.elements());
  return {shape, call.array(0).dtype(), call.array(0).bytes()};
}

Array gather_constant(Call& call) {
  const Selection taken = selection_of(call);
  const Shape shape(taken.sizes);
  Ints sizes = call.sizes(0);
  const Ints strides = strides_of(sizes);
  sizes[taken.axis] = std::ssize(taken.indices);
  const Array picked = pick(call.graph, call.array(0), sizes, [&](size_t axis, int64_t position) {
    return (axis == taken.axis ? taken.indices[to_size(position)] : position) * strides[axis];
  });
  return {shape, picked.dtype(), picked.bytes()};
}

Array concat_constants(Call& call) {
  const Array& first = call.array(0);
  Ints sizes = call.sizes(0);
  const size_t axis = call.axis(0);
  const auto without_axis = [&](const Array& part) { return part.shape().with(static_cast<int>(axis), 0); };
  sizes[axis] = 0;
  for (size_t i = 0; i < call.node.inputs.size(); ++i) {
    if (call.array(i).dtype() != first.dtype() || without_axis(call.array(i)) != without_axis(first)) {
      fail("its inputs differ in shape or type");
    }
    sizes[axis] += call.sizes(i)[axis];
  }
  const Shape joined(sizes);
  const size_t rows = to_size(product_of(std::span(sizes).first(axis)));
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

Array slice_constant(Call& call) {
  Ints sizes = call.sizes(0);
  const Ints strides = strides_of(sizes);
  std::vector cuts(sizes.size(), Cut{});
  for (const Cut& cut : cuts_of(call)) {
    sizes[cut.axis] = cut.count;
    cuts[cut.axis] = cut;
  }
  return pick(call.graph, call.array(0), sizes, [&](size_t axis, int64_t position) {
    return (cuts[axis].first + position * cuts[axis].step) * strides[axis];
  });
}

Array repeat_constant(Call& call) { return repeated(call.graph, call.array(0), repeated_sizes(call)); }

/// `formula` on the elements of the first `Count` inputs, which broadcast. Doubles hold every size exactly.
template <size_t Count, class Formula>
Array elementwise(Call& call, DType dtype, Formula formula) {
  Ints sizes;
  for (size_t i = 0; i < Count; ++i) sizes = broadcast_sizes(sizes, call.sizes(i));
  std::array<std::vector<double>, Count> operands;
  for (size_t i = 0; i < Count; ++i) operands[i] = repeated(call.graph, call.array(i), sizes).to_vector<double>();
  for (size_t at = 0; at < operands[0].size(); ++at) {
    const double value = std::apply([&](const auto&... each) { return formula(each[at]...); }, operands);
    operands[0][at] = is_floating(dtype) ? value : std::trunc(value);
  }
  return Array(Shape(sizes), operands[0]).as(dtype);
}

template <auto Formula>
Array unary_constant(Call& call) {
  return elementwise<1>(call, call.array(0).dtype(), Formula);
}

template <auto Formula>
Array binary_constant(Call& call) {
  if (call.node.inputs.size() != 2) fail("on constants, it takes two inputs");
  return elementwise<2>(call, call.array(0).dtype(), Formula);
}

template <auto Test>
Array comparison(Call& call) {
  return elementwise<2>(call, DType::UInt8, Test);
}

Array remainder_of(Call& call) {
  const bool follows_divisor = call.integer("fmod", 0) == 0;
  return elementwise<2>(call, call.array(0).dtype(), [&](double a, double b) {
    return follows_divisor ? a - b * std::floor(a / b) : std::fmod(a, b);
  });
}

Array cast_constant(Call& call) {
  const DType dtype = cast_target(call);
  if (call.integer("to", 0) == kBoolCode) return elementwise<1>(call, DType::UInt8, [](double x) { return x != 0; });
  const bool truncates = is_floating(call.array(0).dtype()) && !is_floating(dtype);
  return truncates ? elementwise<1>(call, dtype, [](double x) { return x; }) : copy_as(call, dtype);
}

Array clip_constant(Call& call) {
  const double low = call.number(1, "min", -std::numeric_limits<double>::infinity());
  const double high = call.number(2, "max", std::numeric_limits<double>::infinity());
  return elementwise<1>(call, call.array(0).dtype(), [&](double x) { return std::min(std::max(x, low), high); });
}

/// `Total` takes the values that become one, as an Eigen array.
template <auto Total>
Array reduce_constant(Call& call) {
  const auto axes = reduced_axes(call);
  const bool keeps_axes = call.integer("keepdims", 1) != 0;
  const Ints from = call.sizes(0);
  Ints order = axes_from(0, from.size());
  std::ranges::stable_sort(order, {}, [&](int64_t axis) { return axes.contains(to_size(axis)); });
  const std::vector<double> values = transposed(call.graph, call.array(0), order).to_vector<double>();
  if (values.empty()) fail("its input is empty");
  Ints sizes = from;
  for (const size_t axis : axes) {
    sizes[axis] = 1;
    if (!keeps_axes) sizes.erase(sizes.begin() + static_cast<int64_t>(axis));
  }
  std::vector<double> totals(to_size(product_of(sizes)));
  const size_t run = values.size() / totals.size();
  for (size_t i = 0; i < totals.size(); ++i) {
    const double total = Total(Eigen::ArrayXd::Map(&values[i * run], static_cast<int64_t>(run)));
    totals[i] = is_floating(call.array(0).dtype()) ? total : std::trunc(total);
  }
  return Array(Shape(sizes), totals).as(call.array(0).dtype());
}

/// As in a spectral norm or a low-rank update. A vector on the left is a row, and one on the right a column.
Array product_of_constants(Call& call) {
  constexpr int64_t kProductsPerValue = 16;
  const Ints left = call.sizes(0);
  const Ints right = call.sizes(1);
  const auto stack_of = [](const Ints& sizes) {
    return Ints(sizes.begin(), sizes.end() - std::min<int64_t>(std::ssize(sizes), 2));
  };
  if (left.empty() || right.empty() || left.back() != right[stack_of(right).size()])
    fail("cannot multiply constants of the shapes {} and {}", Shape(left).str(), Shape(right).str());
  Ints sizes = broadcast_sizes(stack_of(left), stack_of(right));
  const auto stacked = [&](size_t input) {
    Ints own = call.sizes(input);
    own.erase(own.begin(), own.begin() + std::ssize(stack_of(own)));
    own.insert(own.begin(), sizes.begin(), sizes.end());
    return repeated(call.graph, call.array(input), own).to_vector<double>();
  };
  const std::vector<double> a = stacked(0);
  const std::vector<double> b = stacked(1);
  const int64_t inner = left.back();
  const int64_t rows = left.size() > 1 ? sizes.emplace_back(left[left.size() - 2]) : 1;
  const int64_t columns = right.size() > 1 ? sizes.emplace_back(right.back()) : 1;
  const Shape shape(sizes);
  call.graph.spend(shape.elements() * (1 + inner / kProductsPerValue));
  std::vector<double> sums(to_size(shape.elements()));
  for (int64_t i = 0; i * rows * columns < std::ssize(sums); ++i) {
    // Eigen goes column by column, so it sees each matrix transposed.
    Eigen::MatrixXd::Map(sums.data() + i * rows * columns, columns, rows) =
        Eigen::MatrixXd::Map(b.data() + i * inner * columns, columns, inner)
            .lazyProduct(Eigen::MatrixXd::Map(a.data() + i * rows * inner, inner, rows));
  }
  return Array(shape, sums).as(call.array(0).dtype());
}

}  // namespace

Array transposed(Builder& graph, const Array& array, const Ints& order) {
  const Ints strides = strides_of(sizes_of(array.shape()));
  if (!std::ranges::is_permutation(order, axes_from(0, strides.size()))) fail("perm must list each axis once");
  Ints sizes;
  for (const int64_t axis : order) sizes.push_back(array.shape()[static_cast<int>(axis)]);
  return pick(graph, array, sizes,
              [&](size_t axis, int64_t position) { return position * strides[to_size(order[axis])]; });
}

const std::map<std::string, Array (*)(Call&)>& constant_operators() {
  static const std::map<std::string, Array (*)(Call&)> operators{
      {"Abs", unary_constant<[](double x) { return std::abs(x); }>},
      {"Add", binary_constant<std::plus<>{}>},
      {"And", comparison<std::logical_and<>{}>},
      {"Cast", cast_constant},
      {"CastLike", cast_constant},
      {"Ceil", unary_constant<[](double x) { return std::ceil(x); }>},
      {"Clip", clip_constant},
      {"Concat", concat_constants},
      {"Constant", constant},
      {"ConstantOfShape", constant_of_shape},
      {"Div", binary_constant<std::divides<>{}>},
      {"Equal", comparison<std::equal_to<>{}>},
      {"Exp", unary_constant<[](double x) { return std::exp(x); }>},
      {"Expand", repeat_constant},
      {"Flatten", reshape_constant},
      {"Floor", unary_constant<[](double x) { return std::floor(x); }>},
      {"Gather", gather_constant},
      {"Greater", comparison<std::greater<>{}>},
      {"Identity", [](Call& call) { return copy_as(call, call.array(0).dtype()); }},
      {"Less", comparison<std::less<>{}>},
      {"Log", unary_constant<[](double x) { return std::log(x); }>},
      {"MatMul", product_of_constants},
      {"Max", binary_constant<[](double a, double b) { return std::max(a, b); }>},
      {"Min", binary_constant<[](double a, double b) { return std::min(a, b); }>},
      {"Mod", remainder_of},
      {"Mul", binary_constant<std::multiplies<>{}>},
      {"Neg", unary_constant<std::negate<>{}>},
      {"Not", unary_constant<std::logical_not<>{}>},
      {"Or", comparison<std::logical_or<>{}>},
      {"Pow", binary_constant<[](double a, double b) { return std::pow(a, b); }>},
      {"Range", range},
      {"Reciprocal", unary_constant<[](double x) { return 1 / x; }>},
      {"ReduceL1", reduce_constant<[](const auto& x) { return x.abs().sum(); }>},
      {"ReduceL2", reduce_constant<[](const auto& x) { return std::sqrt(x.square().sum()); }>},
      {"ReduceMax", reduce_constant<[](const auto& x) { return x.maxCoeff(); }>},
      {"ReduceMean", reduce_constant<[](const auto& x) { return x.mean(); }>},
      {"ReduceMin", reduce_constant<[](const auto& x) { return x.minCoeff(); }>},
      {"ReduceProd", reduce_constant<[](const auto& x) { return x.prod(); }>},
      {"ReduceSum", reduce_constant<[](const auto& x) { return x.sum(); }>},
      {"ReduceSumSquare", reduce_constant<[](const auto& x) { return x.square().sum(); }>},
      {"Relu", unary_constant<[](double x) { return std::max(x, 0.0); }>},
      {"Reshape", reshape_constant},
      {"Round", unary_constant<[](double x) { return std::nearbyint(x); }>},
      {"Shape", shape},
      {"Sigmoid", unary_constant<[](double x) { return 1 / (1 + std::exp(-x)); }>},
      {"Sign", unary_constant<[](double x) { return x == 0 ? 0 : std::copysign(1.0, x); }>},
      {"Slice", slice_constant},
      {"Softplus", unary_constant<[](double x) { return std::max(x, 0.0) + std::log1p(std::exp(-std::abs(x))); }>},
      {"Split", slice_constant},
      {"Sqrt", unary_constant<[](double x) { return std::sqrt(x); }>},
      {"Squeeze", reshape_constant},
      {"Sub", binary_constant<std::minus<>{}>},
      {"Tanh", unary_constant<[](double x) { return std::tanh(x); }>},
      {"Tile", repeat_constant},
      {"Transpose", [](Call& call) { return transposed(call.graph, call.array(0), transposition(call)); }},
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
