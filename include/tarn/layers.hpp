#pragma once

#include <concepts>
#include <optional>

#include "tarn/layer.hpp"
#include "tarn/ops.hpp"

/// The built-in layers, pooling aside. Options, their defaults and the initial weights are PyTorch's.
namespace tarn {

/// One factor for all spatial axes, or one for each. Empty means not given.
struct Factors {
  template <std::convertible_to<double>... Numbers>
  Factors(Numbers... each) : values{static_cast<double>(each)...} {}  // NOLINT(google-explicit-constructor)
  // NOLINTNEXTLINE(google-explicit-constructor)
  Factors(const PerAxis& whole) : values(whole.values.begin(), whole.values.end()) {}

  bool empty() const { return values.empty(); }

  std::vector<double> values;
};

void decode(const Setting& setting, PerAxis& value);
void decode(const Setting& setting, Padding& value);
void decode(const Setting& setting, Factors& value);
Setting encode(const PerAxis& value);
Setting encode(const Padding& value);
Setting encode(const Factors& value);

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments name types

/// Declares a layer. The arguments after its type's name are its private members.
#define TARN_LAYER(Name, Options, type_name, ...)   \
  class Name : public LayerWith<Name, Options> {    \
   public:                                          \
    static constexpr const char* kType = type_name; \
    using LayerWith::LayerWith;                     \
                                                    \
   private:                                         \
    __VA_ARGS__;                                    \
  }
#define TARN_FORWARD Tensor on_forward(const Tensor& x, Frame& frame) override
#define TARN_FORWARD_ALL Tensors on_forward_all(const Tensors& inputs, Frame& frame) override
#define TARN_BUILD void on_build(const Shapes& inputs) override

/// A layer with one input and no parameters.
#define TARN_PLAIN_LAYER(Name, Options, type_name) TARN_LAYER(Name, Options, type_name, TARN_FORWARD)
/// One that may have a weight and a bias.
#define TARN_LEARNING_LAYER(Name, Options, type_name) \
  TARN_LAYER(Name, Options, type_name, TARN_BUILD; TARN_FORWARD; Tensor weight_; Tensor bias_)
/// One that draws random numbers.
#define TARN_RANDOM_LAYER(Name, Options, type_name) TARN_LAYER(Name, Options, type_name, TARN_BUILD; TARN_FORWARD)
/// One with several inputs.
#define TARN_JOINING_LAYER(Name, Options, type_name) TARN_LAYER(Name, Options, type_name, TARN_FORWARD_ALL)

// Products

struct ConvOptions {
  int64_t out_channels = 0;
  PerAxis kernel_size{};
  PerAxis stride = 1;
  Padding padding{};
  PerAxis dilation = 1;
  int64_t groups = 1;
  bool bias = true;
  /// "zeros", "reflect", "replicate" or "circular".
  std::string padding_mode = "zeros";

  void declare(Schema& schema);
};
/// Convolution over 1 to 3 spatial axes.
TARN_LEARNING_LAYER(Conv, ConvOptions, "conv");

struct ConvTransposeOptions {
  int64_t out_channels = 0;
  PerAxis kernel_size{};
  PerAxis stride = 1;
  Padding padding{};
  PerAxis output_padding = 0;
  PerAxis dilation = 1;
  int64_t groups = 1;
  bool bias = true;

  void declare(Schema& schema);
};
/// The transpose of a convolution. Its weight is `[in, out / groups, ...]`.
TARN_LEARNING_LAYER(ConvTranspose, ConvTransposeOptions, "conv_transpose");

struct LinearOptions {
  int64_t out_features = 0;
  bool bias = true;
  bool per_position = false;

  void declare(Schema& schema);
};
/// A fully connected layer on `[batch, features]`, or on the channels of each position.
TARN_LEARNING_LAYER(Linear, LinearOptions, "linear");

struct EmbeddingOptions {
  int64_t num_embeddings = 0;
  int64_t embedding_dim = 0;

  void declare(Schema& schema);
};
/// A learned vector for each index, as channels: `[N, ...]` becomes `[N, embedding_dim, ...]`.
TARN_LEARNING_LAYER(Embedding, EmbeddingOptions, "embedding");

struct AttentionOptions {
  int64_t num_heads = 0;

  void declare(Schema& schema);
};
/// Self-attention among a sample's positions.
TARN_LAYER(Attention, AttentionOptions, "attention", TARN_BUILD; TARN_FORWARD; Tensor in_weight_; Tensor in_bias_;
           Tensor out_weight_; Tensor out_bias_);

struct MatMulOptions {
  bool transpose_a = false;
  bool transpose_b = false;

  void declare(Schema& schema);
};
/// The product of two inputs that hold a matrix in their last two axes.
TARN_JOINING_LAYER(MatMul, MatMulOptions, "matmul");

struct ScaleOptions {
  double init = 1;

  void declare(Schema& schema);
};
/// A learned factor for each channel.
TARN_LEARNING_LAYER(Scale, ScaleOptions, "scale");

// Normalisation

struct BatchNormOptions {
  double eps = 1e-5;
  double momentum = 0.1;
  bool affine = true;

  void declare(Schema& schema);
};
/// Normalises each channel: by the batch's statistics in training, by their running averages in inference.
TARN_LAYER(BatchNorm, BatchNormOptions, "batch_norm", TARN_BUILD; TARN_FORWARD; Tensor weight_; Tensor bias_;
           Parameter* running_mean_ = nullptr; Tensor running_var_; Tensor batches_tracked_);

struct MemoryBankOptions {
  int64_t size = 8192;

  void declare(Schema& schema);
};
/// The cosine distance of each position's features to the nearest entry of a bank, which training fills.
TARN_LAYER(MemoryBank, MemoryBankOptions, "memory_bank", TARN_BUILD; TARN_FORWARD;
           void remember(const Tensor& patches, const Tensor& cosines, const Tensor& best);
           Parameter* entries_ = nullptr; Tensor weights_; Tensor novelty_);

struct GroupNormOptions {
  int64_t num_groups = 0;
  double eps = 1e-5;
  bool affine = true;

  void declare(Schema& schema);
};
/// Normalises each group of channels within each sample, the same in training and in inference.
TARN_LEARNING_LAYER(GroupNorm, GroupNormOptions, "group_norm");

struct InstanceNormOptions {
  double eps = 1e-5;
  bool affine = false;

  void declare(Schema& schema);
};
/// Normalises each channel within each sample.
TARN_LEARNING_LAYER(InstanceNorm, InstanceNormOptions, "instance_norm");

struct LayerNormOptions {
  double eps = 1e-5;
  bool affine = true;

  void declare(Schema& schema);
};
/// Normalises the channels of each position.
TARN_LEARNING_LAYER(LayerNorm, LayerNormOptions, "layer_norm");

struct LrnOptions {
  int64_t size = 0;
  double alpha = 1e-4;
  double beta = 0.75;
  double k = 1;

  void declare(Schema& schema);
};
/// Local response normalisation across neighbouring channels.
TARN_PLAIN_LAYER(Lrn, LrnOptions, "lrn");

// Activations

struct LeakyReluOptions {
  double negative_slope = 0.01;

  void declare(Schema& schema);
};

struct PReluOptions {
  int64_t num_parameters = 1;
  double init = 0.25;

  void declare(Schema& schema);
};

struct EluOptions {
  double alpha = 1;

  void declare(Schema& schema);
};

struct HardtanhOptions {
  double min_val = -1;
  double max_val = 1;

  void declare(Schema& schema);
};

TARN_PLAIN_LAYER(Identity, NoOptions, "identity");
TARN_PLAIN_LAYER(Relu, NoOptions, "relu");
TARN_PLAIN_LAYER(LeakyRelu, LeakyReluOptions, "leaky_relu");
TARN_LEARNING_LAYER(PRelu, PReluOptions, "prelu");
TARN_PLAIN_LAYER(Elu, EluOptions, "elu");
TARN_PLAIN_LAYER(Sigmoid, NoOptions, "sigmoid");
TARN_PLAIN_LAYER(Tanh, NoOptions, "tanh");
/// The exact form, with the error function.
TARN_PLAIN_LAYER(Gelu, NoOptions, "gelu");
TARN_PLAIN_LAYER(Silu, NoOptions, "silu");
TARN_PLAIN_LAYER(Mish, NoOptions, "mish");
TARN_PLAIN_LAYER(Softplus, NoOptions, "softplus");
TARN_PLAIN_LAYER(Hardtanh, HardtanhOptions, "hardtanh");
TARN_PLAIN_LAYER(Relu6, NoOptions, "relu6");
TARN_PLAIN_LAYER(Hardsigmoid, NoOptions, "hardsigmoid");
TARN_PLAIN_LAYER(Hardswish, NoOptions, "hardswish");
/// Over the channels.
TARN_PLAIN_LAYER(Softmax, NoOptions, "softmax");
TARN_PLAIN_LAYER(LogSoftmax, NoOptions, "log_softmax");

// Dropout

struct DropoutOptions {
  double p = 0.5;

  void declare(Schema& schema);
};
/// In training, zeroes each value with probability `p` and scales the rest by `1 / (1 - p)`.
TARN_RANDOM_LAYER(Dropout, DropoutOptions, "dropout");
/// The same for whole channels of a sample.
TARN_RANDOM_LAYER(ChannelDropout, DropoutOptions, "channel_dropout");
/// The same for whole samples.
TARN_RANDOM_LAYER(DropPath, DropoutOptions, "drop_path");

struct BandDropoutOptions {
  int64_t dim = 2;
  double share = 0.15;
  int64_t count = 1;

  void declare(Schema& schema);
};
/// In training, zeroes random bands along an axis, as SpecAugment does.
TARN_RANDOM_LAYER(BandDropout, BandDropoutOptions, "band_dropout");

// Sound

/// Those of torchaudio's MelSpectrogram, whose window is Hann's.
struct MelSpectrogramOptions {
  int64_t sample_rate = 16000;
  int64_t n_fft = 400;
  std::optional<int64_t> win_length{};
  std::optional<int64_t> hop_length{};
  double f_min = 0;
  std::optional<double> f_max{};
  int64_t pad = 0;
  int64_t n_mels = 128;
  double power = 2;
  bool normalized = false;
  bool center = true;
  std::string pad_mode = "reflect";
  /// "none" or "slaney".
  std::string norm = "none";
  /// "htk" or "slaney".
  std::string mel_scale = "htk";

  void declare(Schema& schema);
};
/// From `[batch, channels, samples]` to `[batch, channels, mels, frames]`.
TARN_LAYER(MelSpectrogram, MelSpectrogramOptions, "mel_spectrogram", TARN_BUILD; TARN_FORWARD; Tensor cosines_;
           Tensor sines_; Tensor filters_);

// Sizes

struct UpsampleOptions {
  Factors scale_factor{};
  /// "nearest", or any of "linear", "bilinear" and "trilinear", which mean the same.
  std::string mode = "nearest";
  PerAxis size{};
  bool align_corners = false;

  void declare(Schema& schema);
};
/// Resizes by `scale_factor`, to `size`, or to the size of a second input.
TARN_JOINING_LAYER(Upsample, UpsampleOptions, "upsample");

struct PadOptions {
  Padding padding{};
  /// "constant", "reflect", "replicate" or "circular".
  std::string mode = "constant";
  double value = 0;

  void declare(Schema& schema);
};
TARN_PLAIN_LAYER(Pad, PadOptions, "pad");

struct PixelShuffleOptions {
  int64_t upscale_factor = 0;

  void declare(Schema& schema);
};
/// Spreads groups of channels over blocks of positions.
TARN_PLAIN_LAYER(PixelShuffle, PixelShuffleOptions, "pixel_shuffle");

struct PixelUnshuffleOptions {
  int64_t downscale_factor = 0;

  void declare(Schema& schema);
};
TARN_PLAIN_LAYER(PixelUnshuffle, PixelUnshuffleOptions, "pixel_unshuffle");

// Structure

/// To `[batch, features]`, ordering the features channels first.
TARN_PLAIN_LAYER(Flatten, NoOptions, "flatten");

struct ReshapeOptions {
  std::vector<int64_t> shape{};

  void declare(Schema& schema);
};
/// Gives each sample a new shape, keeping the channels-first order of its values.
TARN_PLAIN_LAYER(Reshape, ReshapeOptions, "reshape");

struct PermuteOptions {
  std::vector<int64_t> dims{};

  void declare(Schema& schema);
};
TARN_PLAIN_LAYER(Permute, PermuteOptions, "permute");

struct NarrowOptions {
  int64_t start = 0;
  int64_t length = 0;
  int64_t dim = 1;
  int64_t step = 1;

  void declare(Schema& schema);
};
/// Keeps some channels, or some entries along another axis.
TARN_PLAIN_LAYER(Narrow, NarrowOptions, "narrow");

/// The sum, the difference and the product of the inputs, whose axes of size 1 broadcast.
TARN_JOINING_LAYER(Add, NoOptions, "add");
TARN_JOINING_LAYER(Sub, NoOptions, "sub");
TARN_JOINING_LAYER(Mul, NoOptions, "mul");
/// The inputs' channels, joined.
TARN_JOINING_LAYER(Concat, NoOptions, "concat");

// Plain operations on tensors. Axes are numbered as in a batch, and axis 0 stays as it is.

struct FormulaOptions {
  std::string formula{};

  void declare(Schema& schema);
};
/// An element-wise formula such as "x * sigmoid(1.702 * x)", of the inputs `x`, `y`, `z`, `x4` and so on.
TARN_JOINING_LAYER(Formula, FormulaOptions, "formula");

struct ConstantOptions {
  std::vector<int64_t> shape{};
  double init = 0;
  bool learned = false;

  void declare(Schema& schema);
};
/// The same tensor for every sample: the parameter `value`, or if it is learned, `weight`.
TARN_LEARNING_LAYER(Constant, ConstantOptions, "constant");

/// Repeats each sample along its axes of size 1.
TARN_PLAIN_LAYER(Expand, ReshapeOptions, "expand");

struct ReduceOptions {
  std::vector<int64_t> dims{};
  /// "mean", "sum" or "max".
  std::string mode = "mean";

  void declare(Schema& schema);
};
/// The axes stay, with a size of 1.
TARN_PLAIN_LAYER(Reduce, ReduceOptions, "reduce");

struct GatherOptions {
  std::vector<int64_t> indices{};
  int64_t dim = 1;
  int64_t terms = 1;
  std::vector<double> weights{};

  void declare(Schema& schema);
};
/// Picks entries along an axis, or blends them.
TARN_PLAIN_LAYER(Gather, GatherOptions, "gather");

// What a model file makes of a program's own code. Their tensors need not have a batch as axis 0.

struct TensorLayerOptions {
  std::vector<int64_t> shape{};
  bool learned = false;

  void declare(Schema& schema);
};
/// A tensor that the file holds under the layer's own name.
TARN_LEARNING_LAYER(TensorLayer, TensorLayerOptions, "tensor");

struct OperationLayerOptions {
  std::string op{};
  std::vector<int64_t> axes{};
  std::vector<int64_t> sizes{};
  std::vector<double> numbers{};
  std::string mode{};
  PerAxis stride{};
  std::optional<Padding> padding{};
  PerAxis dilation{};

  void declare(Schema& schema);
};
/// One function of `tarn::ops`, with all its tensors as inputs.
TARN_JOINING_LAYER(OperationLayer, OperationLayerOptions, "operation");

#undef TARN_JOINING_LAYER
#undef TARN_RANDOM_LAYER
#undef TARN_LEARNING_LAYER
#undef TARN_PLAIN_LAYER
#undef TARN_BUILD
#undef TARN_FORWARD_ALL
#undef TARN_FORWARD
#undef TARN_LAYER
// NOLINTEND(bugprone-macro-parentheses)

}  // namespace tarn
