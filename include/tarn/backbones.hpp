#pragma once

#include "tarn/blocks.hpp"
#include "tarn/network.hpp"

/// timm's image models, with its names for their weights, and the blocks that only they use.
namespace tarn {

/// One of timm's architectures without its classifier. Its first output is "features", the vector that the classifier
/// reads. "stage1" to "stage4" are maps with strides of 4, 8, 16 and 32, or in a ViT all with that of its patches.
class Backbone : public Network {
 public:
  /// Untrained; `load_backbone` gives weights too. Throws for a name that is not among `architectures`.
  explicit Backbone(const std::string& architecture);
  static std::vector<std::string> architectures();

  /// timm's name for the linear layer that follows.
  const std::string& classifier() const { return classifier_; }

 private:
  std::string classifier_;
};

struct FeaturePyramidOptions {
  std::vector<int64_t> channels{};
  int64_t stride = 4;

  void declare(Schema& schema);
};

/// A neck for any backbone. It takes the image and then maps from fine to coarse, and merges them into one map.
class FeaturePyramid : public ModuleWith<FeaturePyramid, FeaturePyramidOptions> {
 public:
  static constexpr const char* kType = "feature_pyramid";
  using LayerWith::LayerWith;

 private:
  struct Level {
    Layer* lateral = nullptr;
    Layer* from_above = nullptr;
    Layer* merge = nullptr;
  };

  void on_build(const Shapes& inputs) override;
  NamedTensors forward_all(const Tensors& inputs) override;

  std::vector<Level> levels_;
};

struct UniversalInvertedResidualOptions {
  int64_t out_channels = 0;
  int64_t stride = 1;
  int64_t hidden_channels = 0;
  int64_t start_kernel_size = 0;
  int64_t mid_kernel_size = 0;

  void declare(Schema& schema);
};

/// MobileNetV4's block, either of whose depthwise convolutions may be absent.
class UniversalInvertedResidual
    : public LayerWith<UniversalInvertedResidual, UniversalInvertedResidualOptions, ChainedModule> {
 public:
  static constexpr const char* kType = "universal_inverted_residual";
  using LayerWith::LayerWith;

 private:
  void on_build(const Shapes& inputs) override;
  Tensor forward(const Tensor& x) override { return with_shortcut(branch_, x, options().stride); }

  Chain branch_;
};

struct ConvNeXtBlockOptions {
  bool conv_mlp = false;
  bool use_grn = false;

  void declare(Schema& schema);
};

class ConvNeXtBlock : public LayerWith<ConvNeXtBlock, ConvNeXtBlockOptions, ChainedModule> {
 public:
  static constexpr const char* kType = "convnext_block";
  using LayerWith::LayerWith;

 private:
  void on_build(const Shapes& inputs) override;
  Tensor forward(const Tensor& x) override;

  Chain branch_;
  Tensor gamma_;
};

struct PatchEmbedOptions {
  int64_t embed_dim = 0;
  int64_t patch_size = 16;

  void declare(Schema& schema);
};

/// A vector for each patch. An image that the patches do not divide is first resized to the nearest size that they do.
class PatchEmbed : public ModuleWith<PatchEmbed, PatchEmbedOptions> {
 public:
  static constexpr const char* kType = "patch_embed";
  using LayerWith::LayerWith;

 private:
  Tensor forward(const Tensor& x) override;

  Conv& proj_ = add<Conv>("proj", {options().embed_dim, options().patch_size, options().patch_size});
};

/// From a map of patches, a position embedding and any tokens to put first, to `[batch, channels, tokens]`. The last
/// two are `[1, tokens, channels]`. The embedding is for a square of patches, after the first tokens or without them.
class ToTokens : public ModuleWith<ToTokens> {
 public:
  static constexpr const char* kType = "to_tokens";
  using LayerWith::LayerWith;

 private:
  NamedTensors forward_all(const Tensors& inputs) override;
};

/// The reverse: the last tokens of its first input, as a map like the second.
class FromTokens : public ModuleWith<FromTokens> {
 public:
  static constexpr const char* kType = "from_tokens";
  using LayerWith::LayerWith;

 private:
  Tensor forward(const Tensor& tokens, const Tensor& map) override;
};

struct TransformerBlockOptions {
  int64_t num_heads = 0;
  bool layer_scale = false;

  void declare(Schema& schema);
};

/// Attention among the positions and then a perceptron at each, both after a layer norm and with a shortcut.
class TransformerBlock : public LayerWith<TransformerBlock, TransformerBlockOptions, ChainedModule> {
 public:
  static constexpr const char* kType = "transformer_block";
  using LayerWith::LayerWith;

 private:
  void on_build(const Shapes& inputs) override;
  Tensor forward(const Tensor& x) override;

  Chain to_qkv_;
  Chain from_heads_;
  Chain mlp_;
  std::array<Tensor, 2> gammas_;
};

}  // namespace tarn
