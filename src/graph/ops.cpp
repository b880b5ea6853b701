#include "tarn/ops.hpp"

#include <algorithm>

#include "graph/shape_rules.hpp"

namespace tarn::ops {
namespace {

/// The shape of the largest tensor, after checking that the others spread over it.
Shape common_shape(const Tensors& tensors) {
  if (tensors.empty()) fail("a formula needs at least one tensor");
  const auto size = [](const Tensor& tensor) { return std::pair(tensor.shape().rank(), tensor.shape().elements()); };
  const Shape shape = std::ranges::max_element(tensors, {}, size)->shape();
  for (const Tensor& tensor : tensors) {
    expect("a tensor in a formula", tensor, tensor.shape());
    broadcast_of(tensor.shape(), shape);
  }
  return shape;
}

op::Convolution convolution(const Window& window, int64_t in_channels, int64_t out_channels, int64_t groups) {
  if (groups < 1 || in_channels % groups != 0 || out_channels % groups != 0) {
    fail("groups = {} must divide the {} input and the {} output channels", groups, in_channels, out_channels);
  }
  for (const WindowAxis& axis : window.axes) {
    const int64_t room = axis.input + axis.before + axis.after - axis.span();
    if (axis.adaptive || std::min({axis.before, axis.after, room}) < 0 || axis.output != room / axis.stride + 1) {
      fail("the window is a pooling's. Make it with convolution_window().");
    }
  }
  return {window, in_channels, out_channels, groups};
}

Tensors with_optional(Tensors inputs, std::string_view role, const Tensor& optional, int64_t length) {
  if (optional) {
    expect(role, optional, {length});
    inputs.push_back(optional);
  }
  return inputs;
}

Tensor transpose(const Tensor& x, int64_t rows, int64_t columns, const Shape& shape) {
  return emit_one(op::Transpose{rows, columns}, {x}, shape);
}

}  // namespace

Tensor map(const Expr& formula) { return map_all({formula}).front(); }

Tensors map_all(const std::vector<Expr>& formulas) {
  auto [program, inputs] = compile_formulas(formulas);
  const Shape shape = common_shape(inputs);
  return emit(op::Map{std::move(program), shape}, inputs, std::vector<Value>(formulas.size(), {shape}));
}

void assign(const std::vector<Assignment>& assignments) {
  if (assignments.empty()) return;
  Tensors targets;
  std::vector<Expr> formulas;
  for (const auto& [target, value] : assignments) {
    if (target.is_symbolic()) fail("cannot assign to a recorded tensor; only tensors made outside the step change");
    targets.push_back(target);
    formulas.push_back(value);
  }
  auto [program, inputs] = compile_formulas(formulas);
  Tensors all = inputs;
  all.push_back(targets.front());
  const Shape shape = common_shape(all);
  for (const Tensor& target : targets) expect("the target of an assignment", target, shape);
  emit_into(op::Map{std::move(program), shape}, inputs, targets);
}

Tensor sum(const Expr& formula) {
  auto [program, inputs] = compile_formulas({&formula, 1});
  return emit_one(op::Sum{std::move(program), common_shape(inputs), false}, inputs, {});
}

Tensors channel_sums(const std::vector<Expr>& formulas) {
  auto [program, inputs] = compile_formulas(formulas);
  const Shape shape = common_shape(inputs);
  if (shape.rank() < 2) fail("a sum per channel needs a batch and channels, got the shape {}", shape.str());
  return emit(op::Sum{std::move(program), shape, true}, inputs,
              std::vector<Value>(formulas.size(), {Shape{shape.channels()}}));
}

Tensor conv(const Tensor& x, const Tensor& weight, const Tensor& bias, const Window& window, int64_t groups) {
  const auto conv = convolution(window, weight.shape().channels() * groups, weight.shape().batch(), groups);
  expect("the input", x, window.input_shape(x.shape().batch(), conv.in_channels));
  expect("the weight", weight, window.kernel_shape(conv.out_channels, conv.in_channels / groups));
  return emit_one(op::Conv{conv}, with_optional({x, weight}, "the bias", bias, conv.out_channels),
                  window.output_shape(x.shape().batch(), conv.out_channels));
}

Tensor conv_input_grad(const Tensor& grad, const Tensor& weight, const Window& window, int64_t groups) {
  const auto conv = convolution(window, weight.shape().channels() * groups, weight.shape().batch(), groups);
  expect("the gradient", grad, window.output_shape(grad.shape().batch(), conv.out_channels));
  expect("the weight", weight, window.kernel_shape(conv.out_channels, conv.in_channels / groups));
  return emit_one(op::ConvInputGrad{conv}, {grad, weight}, window.input_shape(grad.shape().batch(), conv.in_channels));
}

Tensor conv_weight_grad(const Tensor& grad, const Tensor& x, const Window& window, int64_t groups) {
  const auto conv = convolution(window, x.shape().channels(), grad.shape().channels(), groups);
  expect("the input", x, window.input_shape(x.shape().batch(), conv.in_channels));
  expect("the gradient", grad, window.output_shape(x.shape().batch(), conv.out_channels));
  return emit_one(op::ConvWeightGrad{conv}, {grad, x},
                  window.kernel_shape(conv.out_channels, conv.in_channels / groups));
}

Tensor matmul(const Tensor& a, const Tensor& b, Transposed transposed, const Tensor& bias) {
  if (a.shape().rank() != 2 || b.shape().rank() != 2) {
    fail("a matrix product needs two matrices, got {} and {}", a.shape().str(), b.shape().str());
  }
  const int64_t rows = a.shape()[transposed.a ? 1 : 0];
  const int64_t depth = b.shape()[transposed.b ? 1 : 0];
  const int64_t columns = b.shape()[transposed.b ? 0 : 1];
  expect("the left matrix", a, transposed.a ? Shape{depth, rows} : Shape{rows, depth});
  expect("the right matrix", b, b.shape());
  return emit_one(op::MatMul{transposed.a, transposed.b}, with_optional({a, b}, "the bias", bias, columns),
                  {rows, columns});
}

Normalized batch_norm(const Tensor& x, const Tensor& weight, const Tensor& bias, double eps) {
  const Shape channels{x.shape().channels()};
  expect_channels("the input", x);
  expect("the weight", weight, channels);
  expect("the bias", bias, channels);
  const Tensors results = emit(op::BatchNorm{eps}, {x, weight, bias}, {{x.shape()}, {channels}, {channels}});
  return {results[0], results[1], results[2]};
}

int64_t batch_norm_count(const Tensor& x) {
  const int64_t rows = x.shape().batch();
  return (current_share().sync_batch_norm ? whole_batch(rows) : rows) * x.shape().cells();
}

NormalizedGrads batch_norm_grad(const Tensor& grad, const Tensor& x, const Tensor& weight, const Tensor& mean,
                                const Tensor& variance, double eps) {
  const Shape channels{x.shape().channels()};
  expect_channels("the input", x);
  expect("the gradient", grad, x.shape());
  for (const Tensor& statistic : {weight, mean, variance}) expect("a per-channel operand", statistic, channels);
  const Tensors results =
      emit(op::BatchNormGrad{eps}, {grad, x, weight, mean, variance}, {{x.shape()}, {channels}, {channels}});
  return {results[0], results[1], results[2]};
}

Tensor softmax(const Tensor& x) {
  expect_channels("the input", x);
  return emit_one(op::Softmax{}, {x}, x.shape());
}

Tensor softmax_grad(const Tensor& grad, const Tensor& y) {
  expect_channels("the output", y);
  expect("the gradient", grad, y.shape());
  return emit_one(op::SoftmaxGrad{}, {grad, y}, y.shape());
}

SampleLosses cross_entropy(const Tensor& logits, const Tensor& classes, const Tensor& class_weights,
                           double label_smoothing, double scale) {
  const Shape samples{logits.shape().batch()};
  expect("the logits", logits, {samples[0], logits.shape().channels()});
  expect("the classes", classes, samples, DType::Int32);
  const Tensors results = emit(op::CrossEntropy{label_smoothing, scale},
                               with_optional({logits, classes}, "the class weights", class_weights, logits.shape()[1]),
                               {{samples}, {logits.shape()}, {samples}});
  return {results[0], results[1], results[2]};
}

Tensor reshape(const Tensor& x, const Shape& shape) {
  expect_channels("the input", x);
  const Shape& from = x.shape();
  if (shape.rank() < 2 || shape.batch() != from.batch() || shape.elements() != from.elements()) {
    fail("cannot reshape {} to {}: the batch and the element count must stay", from.str(), shape.str());
  }
  if (shape == from) return x;
  if (shape.cells() == 1) return transpose(x, from.cells(), from.channels(), shape);
  const Tensor flat = from.cells() == 1 ? x : reshape(x, {from.batch(), from.channels() * from.cells()});
  return transpose(flat, shape.channels(), shape.cells(), shape);
}

Tensor concat(const Tensors& parts) {
  if (parts.empty()) fail("there is nothing to join");
  int64_t channels = 0;
  for (const Tensor& part : parts) {
    expect_channels("each part", part);
    expect("each part", part, parts.front().shape().with(1, part.shape().channels()));
    channels += part.shape().channels();
  }
  return emit_one(op::Concat{}, parts, parts.front().shape().with(1, channels));
}

Tensor slice_channels(const Tensor& x, int64_t first, int64_t count) {
  expect_channels("the input", x);
  if (first < 0 || count < 1 || count > x.shape().channels() - first) {
    fail("{} channels from channel {} on are not within the shape {}", count, first, x.shape().str());
  }
  return emit_one(op::Slice{first}, {x}, x.shape().with(1, count));
}

Tensor uniform(const Shape& shape, uint64_t key, const Tensor& counter) {
  expect("the counter", counter, {}, DType::Int64);
  if (shape.elements() == 0) fail("the shape {} is empty", shape.str());
  return emit_one(op::Uniform{key, shape.batch() == current_share().rows() ? current_share().first : 0}, {counter},
                  shape);
}

void increment(const Tensor& counter) {
  expect("the counter", counter, {}, DType::Int64);
  emit_into(op::Increment{}, {counter}, {counter});
}

Tensor augment(const Tensor& x, const Tensor& changes, const Tensor& fill, const Shape& shape) {
  if (shape.rank() < 3 || shape.rank() > 5) {
    fail("augmentation needs samples with 1 to 3 spatial axes, got {}", shape.sample().str());
  }
  expect("the samples", x, {shape.batch(), shape.sample().elements()});
  expect("the changes", changes, {shape.batch(), SampleChange::kNumbers}, DType::Int32);
  expect("the fill values", fill, {shape.channels()});
  op::Augment operation;
  std::copy_backward(shape.begin() + 2, shape.end(), operation.sizes.end());
  return emit_one(operation, {x, changes, fill}, shape);
}

}  // namespace tarn::ops
