#include "tarn/ops.hpp"

#include <algorithm>

#include "graph/shape_rules.hpp"

namespace tarn::ops {
namespace {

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

Tensor batch_matmul(const Tensor& a, const Tensor& b, Transposed transposed) {
  const int rank = a.shape().rank();
  if (b.shape().rank() != rank || !std::equal(a.shape().begin(), a.shape().end() - 2, b.shape().begin())) {
    fail("the matrices of {} and {} do not pair up", a.shape().str(), b.shape().str());
  }
  const auto stacked = [&](const Tensor& x) {
    const int64_t rows = x.shape()[rank - 2];
    const int64_t columns = x.shape()[rank - 1];
    return reshape(x, {x.shape().elements() / std::max<int64_t>(rows * columns, 1), rows, columns});
  };
  const Tensor left = stacked(a);
  const Tensor right = stacked(b);
  const int64_t count = left.shape()[0];
  const int64_t rows = left.shape()[transposed.a ? 2 : 1];
  const int64_t depth = right.shape()[transposed.b ? 2 : 1];
  const int64_t columns = right.shape()[transposed.b ? 1 : 2];
  expect("the left matrices", left, transposed.a ? Shape{count, depth, rows} : Shape{count, rows, depth});
  expect("the right matrices", right, right.shape());
  const Tensor product = emit_one(op::BatchMatMul{{transposed.a, transposed.b}}, {left, right}, {count, rows, columns});
  return reshape(product, a.shape().with(rank - 2, 1).with(rank - 1, columns).with(rank - 2, rows));
}

}  // namespace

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
  if (a.shape().rank() > 2 && !bias) return batch_matmul(a, b, transposed);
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
  return (current_shard().sync_batch_norm ? whole_batch(rows) : rows) * x.shape().positions();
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

Tensor softmax(const Tensor& x, int axis) {
  expect_channels("the input", x);
  if (axis_of(x.shape(), axis) == 1) return emit_one(op::Softmax{}, {x}, x.shape());
  return swap_axes(softmax(swap_axes(x, 1, axis)), 1, axis);
}

// Not log(softmax(x)), which is infinite once a probability underflows.
Tensor log_softmax(const Tensor& x, int axis) {
  const Expr shifted = x - max(detach(x), {axis});
  return map(shifted - map(log(sum(exp(shifted), {axis}))));
}

Tensor softmax_grad(const Tensor& grad, const Tensor& y) {
  expect_channels("the output", y);
  expect("the gradient", grad, y.shape());
  return emit_one(op::SoftmaxGrad{}, {grad, y}, y.shape());
}

SampleLosses cross_entropy(const Tensor& logits, const Tensor& classes, const Tensor& class_weights,
                           double label_smoothing, double scale, std::optional<int64_t> ignore_index) {
  expect_channels("the logits", logits);
  const Shape& shape = logits.shape();
  const Shape labels_shape = shape.sample().sample().batched(shape.batch());
  expect("the classes", classes, shape.rank() == 2 ? Shape{shape.batch()} : labels_shape, DType::Int32);
  if (ignore_index && !std::in_range<int32_t>(*ignore_index)) fail("ignore_index = {} is no int32", *ignore_index);
  const Shape loss_shape = shape.rank() == 2 ? classes.shape() : shape.with(1, 1);
  const Tensors results =
      emit(op::CrossEntropy{label_smoothing, scale, std::optional<int32_t>(ignore_index)},
           with_optional({logits, reshape(classes, loss_shape)}, "the class weights", class_weights, shape[1]),
           {{loss_shape}, {shape}, {loss_shape}});
  return {results[0], detach(results[1]), detach(results[2])};
}

Tensor uniform(const Shape& shape, uint64_t key, const Tensor& counter) {
  expect("the counter", counter, {}, DType::Int64);
  if (shape.elements() == 0) fail("the shape {} is empty", shape.str());
  return emit_one(op::Uniform{key, shape.batch() == current_shard().rows() ? current_shard().first : 0}, {counter},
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
