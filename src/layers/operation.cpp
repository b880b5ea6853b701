// The layers that a model file makes of a program's own code.

#include <algorithm>
#include <map>

#include "graph/composite_ops.hpp"
#include "layers/spatial.hpp"

namespace tarn {
namespace {

/// One use of an operation.
struct Operands {
  const Tensor& input(size_t position = 0) const {
    if (position >= inputs.size()) fail("{} needs {} inputs", options.op, position + 1);
    return inputs[position];
  }
  Tensor optional_input(size_t position) const { return position < inputs.size() ? inputs[position] : Tensor(); }

  int64_t size(size_t position = 0) const {
    if (position >= options.sizes.size()) fail("{} needs {} sizes", options.op, position + 1);
    return options.sizes[position];
  }
  ops::Axes axes() const { return {options.axes.begin(), options.axes.end()}; }
  int axis() const {
    if (options.axes.size() != 1 || options.axes[0] >= input().shape().rank())
      fail("{} needs one axis of its input", options.op);
    return axes().front();
  }

  Shape shape() const {
    std::vector<int64_t> sizes = options.sizes;
    for (int64_t& each : sizes) each = each < 0 ? -each * inputs.back().shape().batch() : each;
    return Shape(sizes);
  }

  WindowOptions window() const {
    const Shape& weight = input(1).shape();
    if (weight.rank() < 3 || options.stride.empty() || options.dilation.empty())
      fail("{} needs filters, a stride and a dilation", options.op);
    WindowOptions window{{}, options.stride, options.padding.value_or(0), options.dilation};
    window.kernel_size.values.assign(weight.begin() + 2, weight.end());
    return window;
  }

  const OperationLayerOptions& options;
  const Tensors& inputs;
};

Tensor transposed_conv(const Operands& at) {
  const WindowOptions window = at.window();
  ConvTransposeOptions options{.kernel_size = window.kernel_size,
                               .stride = window.stride,
                               .padding = window.padding,
                               .dilation = window.dilation};
  const int64_t groups = at.size();
  options.output_padding.values.assign(at.options.sizes.begin() + 1, at.options.sizes.end());
  return ops::conv_input_grad(at.input(), at.input(1), window_back_to(at.input().shape(), options), groups);
}

Tensor resized(const Operands& at) {
  ops::Interpolation how{at.options.mode != "nearest", at.options.mode == "aligned"};
  if (!at.options.numbers.empty()) how.scale = at.options.numbers.front();
  const auto scaled = [&] {
    return std::clamp(static_cast<double>(at.input().shape()[at.axis()]) * *how.scale, 0.0, 1e12);
  };
  const int64_t size = at.inputs.size() > 1 ? at.input(1).shape()[at.axis()]
                       : how.scale          ? static_cast<int64_t>(scaled())
                                            : at.size();
  return ops::resize(at.input(), at.axis(), size, how);
}

Tensor attended(const Operands& at) {
  const Shape& shape = at.input().shape();
  if (shape.rank() != 3 || at.size() < 1 || shape.channels() % (3 * at.size()) != 0)
    fail("attention needs the queries, keys and values of {} heads as channels, got {}", at.size(), shape.str());
  return ops::self_attention(at.input(), at.size());
}

Tensor expected(const Operands& at) {
  const Shape sample = at.input().shape().sample();
  if (sample == at.shape()) return at.input();
  fail(
      "the model's own code depends on its input's size, so its file takes only samples of {}, got {}. Register its "
      "types to keep their code.",
      at.shape().str(), sample.str());
}

const std::map<std::string, Tensor (*)(const Operands&)>& operation_functions() {
  using At = const Operands&;
  static const std::map<std::string, Tensor (*)(At)> functions{
      {"attention", attended},
      {"channel_sums", [](At at) { return ops::channel_sums({at.input()}).front(); }},
      {"conv",
       [](At at) {
         return ops::conv(at.input(), at.input(1), at.optional_input(2),
                          convolution_window(at.window(), at.input().shape()), at.size());
       }},
      {"conv_transpose", transposed_conv},
      {"detach", [](At at) { return detach(at.input()); }},
      {"embedding", [](At at) { return embedding(at.input(1), at.input()); }},
      {"expand", [](At at) { return expand(at.input(), at.shape()); }},
      {"expect", expected},
      {"gather",
       [](At at) {
         const std::vector indices(at.options.sizes.begin() + (at.options.sizes.empty() ? 0 : 1),
                                   at.options.sizes.end());
         return gather(at.input(), at.axis(), indices, at.size(), at.options.numbers);
       }},
      {"index_select", [](At at) { return index_select(at.input(), 0, at.input(1)); }},
      {"matmul",
       [](At at) {
         return matmul(at.input(), at.input(1), {at.size(0) != 0, at.size(1) != 0}, at.optional_input(2));
       }},
      {"max", [](At at) { return max(at.input(), at.axes()); }},
      {"mean", [](At at) { return mean(at.input(), at.axes()); }},
      {"pad",
       [](At at) {
         const double value = at.options.numbers.empty() ? 0 : at.options.numbers.front();
         return ops::pad(at.input(), at.axis(), {at.size(0), at.size(1)}, pad_mode(at.options.mode), value);
       }},
      {"permute", [](At at) { return permute(at.input(), at.axes()); }},
      {"reshape", [](At at) { return reshape(at.input(), at.shape()); }},
      {"resize", resized},
      {"sum", [](At at) { return at.options.axes.empty() ? sum(at.input()) : sum(at.input(), at.axes()); }},
      {"to_float", [](At at) { return cast(at.input(), DType::Float32); }},
      {"to_int", [](At at) { return cast(at.input(), DType::Int32); }},
  };
  return functions;
}

}  // namespace

void TensorLayerOptions::declare(Schema& schema) {
  schema.add("shape", shape, "Its whole shape; by default it is a scalar").at_least(1);
  schema.add("learned", learned, "Whether training changes it");
}

void TensorLayer::on_build(const Shapes& /*inputs*/) {
  const auto role = options().learned ? Parameter::Role::Weight : Parameter::Role::Statistic;
  Parameter& parameter = add_parameter("", Shape(options().shape), 0, role);
  parameter.frozen = !options().learned;
  weight_ = parameter.value;
}

Tensor TensorLayer::on_forward(const Tensor& /*x*/, Frame& /*frame*/) { return weight_; }

void OperationLayerOptions::declare(Schema& schema) {
  std::vector<std::string> names{"uniform"};
  for (const auto& entry : operation_functions()) names.push_back(entry.first);
  schema.add("op", op, "The function").required().one_of(std::move(names));
  schema.add("axes", axes, "The axes that it works along").at_least(0).below(Shape::kMaxRank);
  schema.add("sizes", sizes, "Its whole numbers. In a shape, -k is k times the last input's batch")
      .at_least(-Shape::kMaxElements)
      .at_most(Shape::kMaxElements);
  schema.add("numbers", numbers, "Its other numbers");
  schema.add("mode", mode, R"(For pad, as in that layer. For resize, "nearest", "linear" or "aligned")");
  schema.add("stride", stride, "For the convolutions").at_least(1);
  schema.add("padding", padding, "For the convolutions").at_least(0);
  schema.add("dilation", dilation, "For the convolutions").at_least(1);
}

Tensors OperationLayer::on_forward_all(const Tensors& inputs, Frame& /*frame*/) {
  const Operands operands{options(), inputs};
  return {options().op == "uniform" ? random_uniform(operands.shape())
                                    : operation_functions().at(options().op)(operands)};
}

}  // namespace tarn
