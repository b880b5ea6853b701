#pragma once

#include <array>

#include "tarn/layers.hpp"
#include "tarn/module.hpp"

/// The usual blocks, for 1 to 3 spatial axes. A `norm` or an `activation` is the type of a layer, or "none".
namespace tarn {

struct ConvBlockOptions {
  int64_t out_channels = 0;
  int64_t kernel_size = 3;
  int64_t stride = 1;
  int64_t groups = 1;
  std::string norm = "batch_norm";
  std::string activation = "relu";

  void declare(Schema& schema);
};

/// What the blocks share: runs of layers, each of which reads the one before.
class ChainedModule : public Module {
 protected:
  using Chain = std::vector<Layer*>;

  /// Adds the layers of a ConvBlock under these three names.
  void append(Chain& chain, const std::array<std::string, 3>& names, const ConvBlockOptions& options);
  /// Adds a layer of this type, unless that is "none".
  void append(Chain& chain, const std::string& name, const std::string& type);
  static Tensor through(const Chain& chain, Tensor x);
  /// The same, plus `x` if the shape stays and there is no stride.
  static Tensor with_shortcut(const Chain& chain, const Tensor& x, int64_t stride);
  /// Times a factor for each channel, if there is one.
  static Expr scaled(const Tensor& x, const Tensor& factors) { return factors ? x * factors : Expr(x); }
};

/// "conv", "bn" and "act".
class ConvBlock : public LayerWith<ConvBlock, ConvBlockOptions, ChainedModule> {
 public:
  static constexpr const char* kType = "conv_block";
  using LayerWith::LayerWith;

 private:
  void on_build(const Shapes& inputs) override;
  Tensor forward(const Tensor& x) override { return through(layers_, x); }

  Chain layers_;
};

struct ResidualBlockOptions {
  int64_t out_channels = 0;
  int64_t stride = 1;
  bool bottleneck = false;
  std::string norm = "batch_norm";
  std::string activation = "relu";
  bool activate_sum = true;

  void declare(Schema& schema);
};

/// Its shortcut gets a convolution if the shape changes.
class ResidualBlock : public LayerWith<ResidualBlock, ResidualBlockOptions, ChainedModule> {
 public:
  static constexpr const char* kType = "residual_block";
  using LayerWith::LayerWith;

 private:
  void on_build(const Shapes& inputs) override;
  Tensor forward(const Tensor& x) override;

  Chain branch_;
  Chain shortcut_;
  Chain after_;
};

struct SqueezeExciteOptions {
  int64_t channels = 0;
  std::string activation = "relu";
  std::string gate = "sigmoid";

  void declare(Schema& schema);
};

/// Scales each channel by a factor that it finds from the means of all.
class SqueezeExcite : public LayerWith<SqueezeExcite, SqueezeExciteOptions, ChainedModule> {
 public:
  static constexpr const char* kType = "squeeze_excite";
  using LayerWith::LayerWith;

 private:
  void on_build(const Shapes& inputs) override;
  Tensor forward(const Tensor& x) override { return x * through(factors_, x); }

  Chain factors_;
};

struct InvertedResidualOptions {
  int64_t out_channels = 0;
  int64_t stride = 1;
  int64_t expand_ratio = 6;
  int64_t kernel_size = 3;
  std::string norm = "batch_norm";
  std::string activation = "relu6";
  int64_t hidden_channels = 0;
  int64_t se_channels = 0;
  std::string se_activation = "relu";
  std::string se_gate = "sigmoid";

  void declare(Schema& schema);
};

/// It adds its input if the shape stays.
class InvertedResidual : public LayerWith<InvertedResidual, InvertedResidualOptions, ChainedModule> {
 public:
  static constexpr const char* kType = "inverted_residual";
  using LayerWith::LayerWith;

 private:
  void on_build(const Shapes& inputs) override;
  Tensor forward(const Tensor& x) override { return with_shortcut(branch_, x, options().stride); }

  Chain branch_;
};

struct UNetOptions {
  std::vector<int64_t> channels{};
  std::vector<int64_t> depths{};
  /// "max_pool" or "stride".
  std::string downsample = "max_pool";
  std::string norm = "batch_norm";
  std::string activation = "relu";

  void declare(Schema& schema);
};

/// Each level after the first halves the size. The output has the first level's channels and size.
class UNet : public LayerWith<UNet, UNetOptions, ChainedModule> {
 public:
  static constexpr const char* kType = "unet";
  using LayerWith::LayerWith;

 private:
  struct Level {
    Chain down;
    Layer* up = nullptr;
    Layer* merge = nullptr;
  };

  void on_build(const Shapes& inputs) override;
  Tensor forward(const Tensor& x) override { return from_level(0, x); }
  Tensor from_level(size_t level, const Tensor& x);

  std::vector<Level> levels_;
};

}  // namespace tarn
