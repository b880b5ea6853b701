#pragma once

#include "tarn/layer.hpp"
#include "tarn/ops.hpp"

/// The built-in layers, pooling aside. Options, their defaults and the initial weights are PyTorch's.
namespace tarn {

void decode(const Setting& setting, PerAxis& value);
void decode(const Setting& setting, Padding& value);
Setting encode(const PerAxis& value);
Setting encode(const Padding& value);

struct ConvOptions {
  int64_t out_channels = 0;
  PerAxis kernel_size{};
  PerAxis stride = 1;
  Padding padding{};
  PerAxis dilation = 1;
  int64_t groups = 1;
  bool bias = true;

  void declare(Schema& schema);
};

/// Convolution over 1 to 3 spatial axes.
class Conv : public LayerWith<Conv, ConvOptions> {
 public:
  static constexpr const char* kType = "conv";
  using LayerWith::LayerWith;

 private:
  void on_build(const Shapes& inputs) override;
  Tensor on_forward(const Tensor& x, Frame& frame) override;
  Tensor on_backward(const Tensor& grad, const Frame& frame) override;
  Window window(const Shape& input) const;

  Parameter* weight_ = nullptr;
  Parameter* bias_ = nullptr;
};

struct LinearOptions {
  int64_t out_features = 0;
  bool bias = true;

  void declare(Schema& schema);
};

/// A fully connected layer on `[batch, features]`.
class Linear : public LayerWith<Linear, LinearOptions> {
 public:
  static constexpr const char* kType = "linear";
  using LayerWith::LayerWith;

 private:
  void on_build(const Shapes& inputs) override;
  Tensor on_forward(const Tensor& x, Frame& frame) override;
  Tensor on_backward(const Tensor& grad, const Frame& frame) override;

  Parameter* weight_ = nullptr;
  Parameter* bias_ = nullptr;
};

struct BatchNormOptions {
  double eps = 1e-5;
  double momentum = 0.1;

  void declare(Schema& schema);
};

/// Normalises each channel: by the batch's statistics in training, by their running averages in inference.
class BatchNorm : public LayerWith<BatchNorm, BatchNormOptions> {
 public:
  static constexpr const char* kType = "batch_norm";
  using LayerWith::LayerWith;

 private:
  void on_build(const Shapes& inputs) override;
  Tensor on_forward(const Tensor& x, Frame& frame) override;
  Tensor on_backward(const Tensor& grad, const Frame& frame) override;

  Parameter* weight_ = nullptr;
  Parameter* bias_ = nullptr;
  Parameter* running_mean_ = nullptr;
  Tensor running_var_;
  Tensor batches_tracked_;
};

struct GroupNormOptions {
  int64_t num_groups = 0;
  double eps = 1e-5;
  bool affine = true;

  void declare(Schema& schema);
};

/// Normalises each group of channels within each sample, the same in training and in inference.
class GroupNorm : public LayerWith<GroupNorm, GroupNormOptions> {
 public:
  static constexpr const char* kType = "group_norm";
  using LayerWith::LayerWith;

 private:
  void on_build(const Shapes& inputs) override;
  Tensor on_forward(const Tensor& x, Frame& frame) override;
  Tensor on_backward(const Tensor& grad, const Frame& frame) override;

  Parameter* weight_ = nullptr;
  Parameter* bias_ = nullptr;
};

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments name types

/// Declares a layer that has one input and no parameters.
#define TARN_PLAIN_LAYER(Name, Options, type_name)                       \
  class Name : public LayerWith<Name, Options> {                         \
   public:                                                               \
    static constexpr const char* kType = type_name;                      \
    using LayerWith::LayerWith;                                          \
                                                                         \
   private:                                                              \
    Tensor on_forward(const Tensor& x, Frame& frame) override;           \
    Tensor on_backward(const Tensor& grad, const Frame& frame) override; \
  }

struct LeakyReluOptions {
  double negative_slope = 0.01;

  void declare(Schema& schema);
};

struct HardtanhOptions {
  double min_val = -1;
  double max_val = 1;

  void declare(Schema& schema);
};

struct LrnOptions {
  int64_t size = 0;
  double alpha = 1e-4;
  double beta = 0.75;
  double k = 1;

  void declare(Schema& schema);
};

struct UpsampleOptions {
  PerAxis scale_factor{};
  /// "nearest", or any of "linear", "bilinear" and "trilinear", which mean the same.
  std::string mode = "nearest";

  void declare(Schema& schema);
};

struct ReshapeOptions {
  std::vector<int64_t> shape{};

  void declare(Schema& schema);
};

TARN_PLAIN_LAYER(Identity, NoOptions, "identity");
TARN_PLAIN_LAYER(Relu, NoOptions, "relu");
TARN_PLAIN_LAYER(LeakyRelu, LeakyReluOptions, "leaky_relu");
TARN_PLAIN_LAYER(Sigmoid, NoOptions, "sigmoid");
TARN_PLAIN_LAYER(Tanh, NoOptions, "tanh");
/// The exact form, with the error function.
TARN_PLAIN_LAYER(Gelu, NoOptions, "gelu");
TARN_PLAIN_LAYER(Silu, NoOptions, "silu");
TARN_PLAIN_LAYER(Hardtanh, HardtanhOptions, "hardtanh");
TARN_PLAIN_LAYER(Relu6, NoOptions, "relu6");
TARN_PLAIN_LAYER(Hardsigmoid, NoOptions, "hardsigmoid");
TARN_PLAIN_LAYER(Hardswish, NoOptions, "hardswish");
/// Over the channels.
TARN_PLAIN_LAYER(Softmax, NoOptions, "softmax");
TARN_PLAIN_LAYER(LogSoftmax, NoOptions, "log_softmax");
/// Local response normalisation across neighbouring channels.
TARN_PLAIN_LAYER(Lrn, LrnOptions, "lrn");
/// Enlarges by whole factors. Linear interpolation is that of `align_corners=False`.
TARN_PLAIN_LAYER(Upsample, UpsampleOptions, "upsample");
/// To `[batch, features]`, ordering the features channels first.
TARN_PLAIN_LAYER(Flatten, NoOptions, "flatten");
/// Gives each sample a new shape, keeping the channels-first order of its values.
TARN_PLAIN_LAYER(Reshape, ReshapeOptions, "reshape");

struct DropoutOptions {
  double p = 0.5;

  void declare(Schema& schema);
};

/// In training, zeroes each value with probability `p` and scales the rest by `1 / (1 - p)`.
class Dropout : public LayerWith<Dropout, DropoutOptions> {
 public:
  static constexpr const char* kType = "dropout";
  using LayerWith::LayerWith;

 private:
  void on_build(const Shapes& inputs) override;
  Tensor on_forward(const Tensor& x, Frame& frame) override;
  Tensor on_backward(const Tensor& grad, const Frame& frame) override;
  Tensor drop(const Tensor& values, const Tensor& uniform) const;
};

/// Declares a layer that joins several inputs.
#define TARN_JOINING_LAYER(Name, type_name)                                   \
  class Name : public LayerWith<Name> {                                       \
   public:                                                                    \
    static constexpr const char* kType = type_name;                           \
    using LayerWith::LayerWith;                                               \
                                                                              \
   private:                                                                   \
    Tensors on_forward_all(const Tensors& inputs, Frame& frame) override;     \
    Tensors on_backward_all(const Tensor& grad, const Frame& frame) override; \
  }

/// The sum of the inputs. One of shape `[N, C, 1, ...]` spreads over the cells of the others.
TARN_JOINING_LAYER(Add, "add");
/// The product of the inputs, which spread as for Add.
TARN_JOINING_LAYER(Mul, "mul");
/// The inputs' channels, joined.
TARN_JOINING_LAYER(Concat, "concat");

#undef TARN_PLAIN_LAYER
#undef TARN_JOINING_LAYER
// NOLINTEND(bugprone-macro-parentheses)

}  // namespace tarn
