#pragma once

#include <array>
#include <optional>
#include <span>
#include <vector>

#include "tarn/expr.hpp"
#include "tarn/tensor.hpp"
#include "tarn/window.hpp"

/// The operations that layers are made of. Each runs at once, or joins the step that is being recorded. Where
/// gradients are kept, each also notes on the tape what its gradient needs.
namespace tarn::ops {

/// Axes by number. Negative ones count from the last.
using Axes = std::vector<int>;
/// All axes after the channels.
Axes cell_axes(const Tensor& x);

/// Evaluates a formula.
Tensor map(const Expr& formula);
/// Evaluates several formulas in one pass.
Tensors map_all(const std::vector<Expr>& formulas);

struct Assignment {
  Tensor target;
  Expr value;
};
/// Overwrites tensors of one shape in one pass. Every formula sees the old values.
void assign(const std::vector<Assignment>& assignments);
inline void assign(const Tensor& target, const Expr& value) { assign({{target, value}}); }

/// The sum of a formula over all elements, as a scalar.
Tensor sum(const Expr& formula);
/// The sum of each formula over all axes but the channels, as `[C]`.
Tensors channel_sums(const std::vector<Expr>& formulas);

Tensor mean(const Expr& formula);
/// Reductions over some axes, which stay with a size of 1. Equal maxima share their gradient.
Tensor sum(const Expr& formula, const Axes& axes);
Tensor mean(const Expr& formula, const Axes& axes);
Tensor max(const Expr& formula, const Axes& axes);
Tensor min(const Expr& formula, const Axes& axes);
/// The int32 index of the first maximum, or the first NaN, along an axis. The result lacks that axis, as classes do.
Tensor argmax(const Expr& formula, int axis = 1);

/// Between float32 and int32, rounding towards zero.
Tensor cast(const Tensor& x, DType dtype);
/// The float32 numbers from 0 up to `count`.
Tensor arange(const Device& device, int64_t count);

struct Moments {
  Tensor mean;
  /// The biased variance.
  Tensor variance;
};
Moments moments(const Tensor& x, const Axes& axes);

/// The same values, through which no gradient passes.
Tensor detach(const Tensor& x);

/// Convolution with weights `[out, in / groups, ...]`; `bias` may be no tensor.
Tensor conv(const Tensor& x, const Tensor& weight, const Tensor& bias, const Window& window, int64_t groups = 1);
Tensor conv_input_grad(const Tensor& grad, const Tensor& weight, const Window& window, int64_t groups = 1);
Tensor conv_weight_grad(const Tensor& grad, const Tensor& x, const Window& window, int64_t groups = 1);

struct Transposed {
  bool a = false;
  bool b = false;
};
/// The product of two matrices, plus `bias` on every row if given. Tensors of more axes hold a matrix in their last
/// two for each entry of the others, and take no bias.
Tensor matmul(const Tensor& a, const Tensor& b, Transposed transposed = {}, const Tensor& bias = {});

/// Pooled values, and for each the tap of its window that won.
struct Pooled {
  Tensor values;
  Tensor mask;
};

/// What an average divides by.
struct Divisor {
  bool count_include_pad = true;
  /// If not zero, this number instead of a count.
  int64_t fixed = 0;
  bool operator==(const Divisor&) const = default;
};

/// The first maximum of each window. Max, average and Lp pooling also take 16-bit floats and 8-bit integers.
Pooled max_pool(const Tensor& x, const Window& window, bool with_mask = true);
/// Adds each gradient to the position that its mask names. Serves stochastic pooling too.
Tensor max_pool_grad(const Tensor& grad, const Tensor& mask);
Tensor avg_pool(const Tensor& x, const Window& window, Divisor divisor = {});
Tensor avg_pool_grad(const Tensor& grad, const Window& window, Divisor divisor = {});
Tensor lp_pool(const Tensor& x, const Window& window, double norm);
Tensor lp_pool_grad(const Tensor& grad, const Tensor& x, const Tensor& y, const Window& window, double norm);
/// Draws a position of each window with probability proportional to its value, using one number in [0, 1) per output.
Pooled stochastic_pool(const Tensor& x, const Window& window, const Tensor& uniform);
/// The expected value of `stochastic_pool`.
Tensor stochastic_pool_mean(const Tensor& x, const Window& window);
/// Puts each value at the position that its mask names, and zero elsewhere. The later window wins a shared position.
Tensor max_unpool(const Tensor& x, const Tensor& mask);
Tensor max_unpool_grad(const Tensor& grad, const Tensor& mask);

struct Normalized {
  Tensor values;
  Tensor mean;
  /// The biased variance.
  Tensor variance;
};
struct NormalizedGrads {
  Tensor input;
  Tensor weight;
  Tensor bias;
};
/// Normalises each channel by the batch's own statistics.
Normalized batch_norm(const Tensor& x, const Tensor& weight, const Tensor& bias, double eps);
NormalizedGrads batch_norm_grad(const Tensor& grad, const Tensor& x, const Tensor& weight, const Tensor& mean,
                                const Tensor& variance, double eps);

/// Softmax over the channels, or along another axis.
Tensor softmax(const Tensor& x, int axis = 1);
Tensor log_softmax(const Tensor& x, int axis = 1);
Tensor softmax_grad(const Tensor& grad, const Tensor& y);

struct SampleLosses {
  Tensor losses;
  Tensor grad;
  /// The weight of each sample's class.
  Tensor weights;
};
/// The cross-entropy of each position of `logits` against an int32 class, and its gradient, both times `scale`.
/// `classes` lacks the channel axis; the losses and weights have it at size 1 if there are spatial axes.
/// `class_weights` may be no tensor. A class out of range gives a loss of NaN, unless it is the ignored one.
SampleLosses cross_entropy(const Tensor& logits, const Tensor& classes, const Tensor& class_weights,
                           double label_smoothing, double scale, std::optional<int64_t> ignore_index = {});
/// One-hot encodes classes along the channels of `shape`: all 0 for the ignored class, NaN for one out of range.
Tensor one_hot(const Tensor& classes, const Shape& shape, std::optional<int64_t> ignore_index = {});

/// The same values in another shape, in channels-first order.
Tensor reshape(const Tensor& x, const Shape& shape);
/// To `[batch, features]`.
Tensor flatten(const Tensor& x);
/// With a new axis of size 1 at this place, or without one.
Tensor unsqueeze(const Tensor& x, int axis);
Tensor squeeze(const Tensor& x, int axis);
/// Axis `i` of the result is axis `order[i]` of `x`.
Tensor permute(const Tensor& x, const Axes& order);
/// Repeats `x` along its axes of size 1.
Tensor expand(const Tensor& x, const Shape& shape);

/// The entries at these indices along an axis, each times its weight if there are any. Every `terms` of them add up to
/// one entry.
Tensor gather(const Tensor& x, int axis, const std::vector<int64_t>& indices, int64_t terms = 1,
              const std::vector<double>& weights = {});
Tensor slice(const Tensor& x, int axis, int64_t first, int64_t count, int64_t step = 1);

// Indices in a tensor are int32, or whole numbers as float32. One that is out of range gives NaN.

/// For each element of `indices`, the one of `x` that is there along `axis`. The other axes are the same in both, and
/// `indices` may lack that one, as an `argmax` does. The result has its shape.
Tensor gather(const Tensor& x, int axis, const Tensor& indices);
/// The entries along an axis that a vector of indices names.
Tensor index_select(const Tensor& x, int axis, const Tensor& indices);
/// Rows of a `[rows, C]` table, as channels: indices of `[N, ...]` give `[N, C, ...]`.
Tensor embedding(const Tensor& indices, const Tensor& table);

enum class PadMode : uint8_t { Constant, Reflect, Replicate, Circular };
/// Adds entries at both ends of an axis. A negative number crops.
Tensor pad(const Tensor& x, int axis, Padding::Sides sides, PadMode mode = PadMode::Constant, double value = 0);

/// As in PyTorch's `interpolate`.
struct Interpolation {
  bool linear = false;
  bool align_corners = false;
  /// The scale factor, if that is not just the ratio of the sizes.
  std::optional<double> scale{};
};
/// Brings an axis to `size` entries.
Tensor resize(const Tensor& x, int axis, int64_t size, const Interpolation& how = {});

/// Joins tensors along the channels, or another axis.
Tensor concat(const Tensors& parts, int axis = 1);
/// Cuts a tensor into equal parts.
Tensors chunk(const Tensor& x, int64_t count, int axis = 1);
/// The same, to name each: `const auto [mean, log_variance] = chunk<2>(code)`.
template <size_t Count>
std::array<Tensor, Count> chunk(const Tensor& x, int axis = 1) {
  std::array<Tensor, Count> parts;
  for (size_t i = 0; const Tensor& part : chunk(x, int64_t{Count}, axis)) parts.at(i++) = part;
  return parts;
}
Tensor slice_channels(const Tensor& x, int64_t first, int64_t count);

/// Numbers in [0, 1) that depend only on `key`, the int64 scalar `counter`, the sample and the element.
Tensor uniform(const Shape& shape, uint64_t key, const Tensor& counter);
/// Adds one to an int64 scalar, in place.
void increment(const Tensor& counter);

}  // namespace tarn::ops

/// The everyday ones need no prefix.
namespace tarn {

// NOLINTBEGIN(misc-unused-using-decls): they are for users
using ops::arange, ops::cast, ops::assign, ops::detach;
using ops::clamp, ops::gelu, ops::silu, ops::softplus, ops::softmax, ops::log_softmax;
using ops::concat, ops::chunk, ops::slice, ops::reshape, ops::flatten, ops::unsqueeze, ops::squeeze, ops::permute,
    ops::expand;
using ops::gather, ops::index_select, ops::embedding, ops::one_hot, ops::matmul;
using ops::sum, ops::mean, ops::max, ops::min, ops::argmax;
// NOLINTEND(misc-unused-using-decls)

}  // namespace tarn
