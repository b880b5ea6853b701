#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <variant>

#include "graph/layout.hpp"
#include "graph/program.hpp"
#include "tarn/ops.hpp"

/// The functions that only Tarn's own training calls.
namespace tarn::ops {

/// What `augment` does to one sample. The axes are depth, height and width; a sample with fewer has the last ones.
struct SampleChange {
  static constexpr int64_t kNumbers = 10;

  std::array<int32_t, 3> shift{};
  /// The box that is erased after flipping and shifting.
  std::array<int32_t, 3> hole_first{};
  std::array<int32_t, 3> hole_end{};
  /// Whether to mirror the last axis first.
  int32_t flip = 0;
};
/// Flips, shifts and erases. `x` is `[N, values]` with each sample channels first, `changes` is int32
/// `[N, SampleChange::kNumbers]`, and `fill`, `[C]`, goes into empty pixels. The result has the shape `shape`.
Tensor augment(const Tensor& x, const Tensor& changes, const Tensor& fill, const Shape& shape);

/// In a step that several processes share, the samples of all of them. Otherwise `rows`.
int64_t whole_batch(int64_t rows);
/// In such a step, each tensor summed over the processes. The tensors go in buckets, each as soon as it is complete.
/// Otherwise, the tensors themselves.
Tensors sum_over_processes(const Tensors& tensors);

/// How many values each of batch norm's statistics covers, other processes' included.
int64_t batch_norm_count(const Tensor& x);

}  // namespace tarn::ops

/// The closed set of operations. Each comment gives inputs -> outputs; brackets mark the optional ones. Where there
/// are several of either, `Input` or `Output` names their places.
/// All tensors are stored with axis 1 last, so activations are [n][position][channel] and convolution weights are
/// [out][tap][in / groups]. Elements are float32 unless stated.
namespace tarn::op {

/// The program's inputs -> its results. An output may be one of the inputs.
struct Map {
  static constexpr const char* kName = "map";
  Program program;
  Shape shape;
  bool operator==(const Map&) const = default;
};

/// The program's inputs -> the sum of each result over `shape`: one per channel, or one in all.
struct Sum {
  static constexpr const char* kName = "sum";
  Program program;
  Shape shape;
  bool per_channel = false;
  bool operator==(const Sum&) const = default;
};

struct Convolution {
  Window window;
  int64_t in_channels = 0;
  int64_t out_channels = 0;
  int64_t groups = 1;
  bool operator==(const Convolution&) const = default;
};

/// The arithmetic of one pass.
double flops_of(const Convolution& conv, int64_t batch);

/// x, weight, [bias] -> y
struct Conv : Convolution {
  static constexpr const char* kName = "conv";
  enum Input : uint8_t { kX, kWeight, kBias };
  /// If y goes through ReLU, its upper limit, which may be infinite. Only `fuse_conv_relu` sets it.
  std::optional<double> relu_ceiling{};
  bool operator==(const Conv&) const = default;
};

/// weight, scale -> the weights of each output channel times its scale. Only `fold_batch_norm` makes it.
struct ScaleFilters {
  static constexpr const char* kName = "scale_filters";
  enum Input : uint8_t { kWeight, kScale };
  bool operator==(const ScaleFilters&) const = default;
};

/// grad, weight -> the gradient of x
struct ConvInputGrad : Convolution {
  static constexpr const char* kName = "conv_input_grad";
  enum Input : uint8_t { kGrad, kWeight };
};

/// grad, x -> the gradient of weight
struct ConvWeightGrad : Convolution {
  static constexpr const char* kName = "conv_weight_grad";
  enum Input : uint8_t { kGrad, kX };
};

/// a, b, [bias] -> a b + bias, all row-major
struct MatMul {
  static constexpr const char* kName = "matmul";
  enum Input : uint8_t { kA, kB, kBias };
  bool transpose_a = false;
  bool transpose_b = false;
  bool operator==(const MatMul&) const = default;
};

/// a, b -> a b for each sample, all `[N, rows, columns]`. Each matrix is therefore stored transposed.
struct BatchMatMul : MatMul {
  static constexpr const char* kName = "batch_matmul";
};

/// A mask holds each winner's tap: uint8 for up to 255 taps, otherwise int32.
DType mask_type(const Window& window);
/// What a mask holds where stochastic pooling found no positive value: all bits set.
constexpr int64_t no_winner(DType mask) { return mask == DType::UInt8 ? 255 : -1; }

enum class PoolKind : uint8_t {
  /// The first maximum, or the first NaN.
  Max,
  Average,
  Lp,
  /// The first position at which the running float32 sum of positive values exceeds `uniform` times their total.
  Stochastic,
  /// The sum of squares of the positive values over their sum.
  StochasticMean,
};

struct Pooling {
  PoolKind kind = PoolKind::Max;
  Window window;
  ops::Divisor divisor{};
  double norm = 0;
  bool operator==(const Pooling&) const = default;
};

/// x, [uniform if Stochastic] -> y, [mask if Max or Stochastic]. Max, Average and Lp also take float16, bfloat16,
/// int8 and uint8, and round their result to that type.
struct Pool : Pooling {
  static constexpr const char* kName = "pool";
  enum Input : uint8_t { kX, kUniform };
  enum Output : uint8_t { kY, kMask };
};

/// Max: grad, mask; Average: grad; Lp: grad, x, y -> the gradient of x. The mask may hold `no_winner`.
struct PoolGrad : Pooling {
  static constexpr const char* kName = "pool_grad";
  enum Input : uint8_t { kGrad, kMask, kX = kMask, kY };
};

/// x, mask -> y in the shape of the window's input
struct Unpool {
  static constexpr const char* kName = "unpool";
  enum Input : uint8_t { kX, kMask };
  Window window;
  bool operator==(const Unpool&) const = default;
};

/// grad, mask -> the gradient of x, which is zero where a later window took the position
struct UnpoolGrad {
  static constexpr const char* kName = "unpool_grad";
  enum Input : uint8_t { kGrad, kMask };
  Window window;
  bool operator==(const UnpoolGrad&) const = default;
};

/// x, weight, bias -> y, mean, biased variance
struct BatchNorm {
  static constexpr const char* kName = "batch_norm";
  enum Input : uint8_t { kX, kWeight, kBias };
  enum Output : uint8_t { kY, kMean, kVariance };
  double eps = 0;
  bool operator==(const BatchNorm&) const = default;
};

/// grad, x, weight, mean, variance -> the gradients of x, weight and bias
struct BatchNormGrad {
  static constexpr const char* kName = "batch_norm_grad";
  enum Input : uint8_t { kGrad, kX, kWeight, kMean, kVariance };
  enum Output : uint8_t { kXGrad, kWeightGrad, kBiasGrad };
  double eps = 0;
  bool operator==(const BatchNormGrad&) const = default;
};

/// x -> mean, biased variance of each channel. Made by `lower_batch_norm`.
struct Moments {
  static constexpr const char* kName = "moments";
  enum Output : uint8_t { kMean, kVariance };
  bool operator==(const Moments&) const = default;
};

/// x -> y, over the channels
struct Softmax {
  static constexpr const char* kName = "softmax";
  bool operator==(const Softmax&) const = default;
};

/// grad, y -> the gradient of x
struct SoftmaxGrad {
  static constexpr const char* kName = "softmax_grad";
  enum Input : uint8_t { kGrad, kY };
  bool operator==(const SoftmaxGrad&) const = default;
};

/// logits, int32 classes, [class weights] -> for each position its loss, the gradient of its logits, and the weight of
/// its class. All three are zero for an ignored class.
struct CrossEntropy {
  static constexpr const char* kName = "cross_entropy";
  enum Input : uint8_t { kLogits, kClasses, kClassWeights };
  enum Output : uint8_t { kLosses, kSlopes, kWeights };
  double label_smoothing = 0;
  double scale = 1;
  std::optional<int32_t> ignore_index{};
  bool operator==(const CrossEntropy&) const = default;
};

/// x -> the elements that a walk through x meets, in that order. It takes int32 too.
struct Rearrange {
  static constexpr const char* kName = "rearrange";
  /// It either meets each element once, or only repeats some, with steps of zero.
  Walk walk;
  /// The axes, if this permutes them. Only the export reads it.
  ops::Axes order{};
  bool operator==(const Rearrange&) const = default;
};

/// x -> the sum or the maximum along the span's length. NaN is the largest value.
struct Reduce {
  static constexpr const char* kName = "reduce";
  Span span;
  bool is_max = false;
  bool operator==(const Reduce&) const = default;
};

/// A sparse matrix from the entries along an axis to new ones. Entry `i` takes the terms from `starts[i]` to the next.
struct AxisTerms {
  struct Padded {
    Padding::Sides sides;
    ops::PadMode mode;
  };
  using Origin = std::variant<std::monostate, Padded, ops::Interpolation>;

  std::vector<int32_t> starts{0};
  std::vector<int32_t> sources{};
  std::vector<double> weights{};
  /// The rule behind the terms, with which the export says them for any size.
  Origin origin{};
};

/// x, int32 starts, int32 sources, weights -> the weighted sums along `axis`, or `fill` where there is no term
struct Resample {
  static constexpr const char* kName = "resample";
  enum Input : uint8_t { kX, kStarts, kSources, kWeights };
  int axis = 0;
  double fill = 0;
  /// The operands on the host, for the gradient rule. Kernels do not read it.
  std::shared_ptr<const AxisTerms> terms;
  bool operator==(const Resample& other) const { return axis == other.axis && is_same_number(fill, other.fill); }
};

/// table, indices -> for each index, in memory order, that row of the table. An index that is no row's number gives
/// NaN.
struct Lookup {
  static constexpr const char* kName = "lookup";
  enum Input : uint8_t { kTable, kIndices };
  bool operator==(const Lookup&) const = default;
};

/// grad, indices -> the gradient of the table
struct LookupGrad {
  static constexpr const char* kName = "lookup_grad";
  enum Input : uint8_t { kGrad, kIndices };
  bool operator==(const LookupGrad&) const = default;
};

/// int32 -> float32, or float32 -> int32. That rounds towards zero, and gives the least int32 for what does not fit.
struct Cast {
  static constexpr const char* kName = "cast";
  bool operator==(const Cast&) const = default;
};

template <class Real>
constexpr int32_t truncated(Real x) {
  return x > -0x1p31F && x < 0x1p31F ? static_cast<int32_t>(x) : INT32_MIN;
}

/// The row that an index names, or -1.
template <class Real>
constexpr int64_t row_of(Real index, int64_t rows) {
  const int64_t row = truncated(index);
  return row >= 0 && row < rows && static_cast<Real>(row) == index ? row : -1;
}

/// parts... -> their channels joined
struct Concat {
  static constexpr const char* kName = "concat";
  bool operator==(const Concat&) const = default;
};

/// x -> as many of its channels, from `first` on, as the output has
struct Slice {
  static constexpr const char* kName = "slice";
  int64_t first = 0;
  bool operator==(const Slice&) const = default;
};

/// int64 counter -> numbers in [0, 1), as graph/random.hpp defines them
struct Uniform {
  static constexpr const char* kName = "uniform";
  uint64_t key = 0;
  /// The number of the first row's sample in the whole batch.
  int64_t first_sample = 0;
  bool operator==(const Uniform&) const = default;
};

/// int64 counter -> the same tensor, plus one
struct Increment {
  static constexpr const char* kName = "increment";
  bool operator==(const Increment&) const = default;
};

/// x with each sample channels first, an int32 `ops::SampleChange` per sample, a fill value per channel -> y
struct Augment {
  static constexpr const char* kName = "augment";
  enum Input : uint8_t { kX, kChanges, kFill };
  /// Depth, height and width.
  std::array<int64_t, 3> sizes{1, 1, 1};
  bool operator==(const Augment&) const = default;
};

/// any -> any, by a function on the host that talks to other processes. Exchanges run in the order of the graph.
struct Exchange {
  static constexpr const char* kName = "exchange";
  /// The inputs and then the outputs, as float32 in host memory.
  using Operands = std::span<std::byte* const>;
  using Work = std::function<void(Operands)>;

  std::shared_ptr<const Work> work;
  /// Whether it only starts a sum, which a later exchange waits for.
  bool in_background = false;
  bool operator==(const Exchange&) const = default;
};

/// x, weight, bias -> y, over the channels. Only a device that `has_composites` sees this and the next three.
struct LayerNorm {
  static constexpr const char* kName = "layer_norm";
  /// So that a plain float32 sum of them is exact enough.
  static constexpr int64_t kMostChannels = 4096;
  enum Input : uint8_t { kX, kWeight, kBias };
  double eps = 0;
  bool operator==(const LayerNorm&) const = default;
};

/// grad, x, weight -> the gradients of x, weight and bias
struct LayerNormGrad {
  static constexpr const char* kName = "layer_norm_grad";
  enum Input : uint8_t { kGrad, kX, kWeight };
  enum Output : uint8_t { kXGrad, kWeightGrad, kBiasGrad };
  double eps = 0;
  bool operator==(const LayerNormGrad&) const = default;
};

/// x -> y, as `ops::self_attention` defines them
struct Attention {
  static constexpr const char* kName = "attention";
  int64_t heads = 1;
  bool operator==(const Attention&) const = default;
};

/// grad, x -> the gradient of x
struct AttentionGrad {
  static constexpr const char* kName = "attention_grad";
  int64_t heads = 1;
  bool operator==(const AttentionGrad&) const = default;
};

/// A convolution and the max pooling after it. Only `fuse_conv_pool` makes the three operations below, so a device
/// that does not call it never sees them.
struct PooledConvolution {
  Convolution conv;
  Window pool;
  bool operator==(const PooledConvolution&) const = default;
};

/// x, weight, [bias] -> pooled y, [mask]; y goes through ReLU if `relu`
struct ConvPool : PooledConvolution {
  static constexpr const char* kName = "conv_pool";
  enum Input : uint8_t { kX, kWeight, kBias };
  enum Output : uint8_t { kY, kMask };
  bool relu = false;
  bool operator==(const ConvPool&) const = default;
};

/// pooled grad, weight, mask -> the gradient of x
struct ConvPoolInputGrad : PooledConvolution {
  static constexpr const char* kName = "conv_pool_input_grad";
  enum Input : uint8_t { kGrad, kWeight, kMask };
};

/// pooled grad, x, mask -> the gradient of weight
struct ConvPoolWeightGrad : PooledConvolution {
  static constexpr const char* kName = "conv_pool_weight_grad";
  enum Input : uint8_t { kGrad, kX, kMask };
};

}  // namespace tarn::op

/// The operations that every device has a kernel for. Each device declares its kernels from this list, so one that is
/// missing is named by the linker.
// clang-format off
#define TARN_FOR_EACH_OPERATION(X)                                                                                    \
  X(Map) X(Sum) X(Conv) X(ConvInputGrad) X(ConvWeightGrad) X(MatMul) X(BatchMatMul) X(Pool) X(PoolGrad) X(Unpool)     \
  X(UnpoolGrad) X(Moments) X(Softmax) X(SoftmaxGrad) X(CrossEntropy) X(Rearrange) X(Reduce) X(Resample) X(Concat)     \
  X(Slice) X(Lookup) X(LookupGrad) X(Cast) X(Uniform) X(Increment) X(Augment)
// clang-format on

namespace tarn {

/// The common operations, then those that a device may lower or leave to the host, then those that only some ask for.
#define TARN_ALTERNATIVE(Name) op::Name,
using Operation = std::variant<TARN_FOR_EACH_OPERATION(TARN_ALTERNATIVE) op::BatchNorm, op::BatchNormGrad, op::Exchange,
                               op::LayerNorm, op::LayerNormGrad, op::Attention, op::AttentionGrad, op::ConvPool,
                               op::ConvPoolInputGrad, op::ConvPoolWeightGrad, op::ScaleFilters>;
#undef TARN_ALTERNATIVE

/// The axes of a window that its input has.
inline auto axes_of(const Window& window) { return std::span(window.axes).last(static_cast<size_t>(window.rank)); }

}  // namespace tarn
