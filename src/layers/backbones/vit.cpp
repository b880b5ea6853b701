// Dosovitskiy and others, "An Image is Worth 16x16 Words", and the forms of it in DeiT and DINOv2.
#include <cmath>

#include "graph/composite_ops.hpp"
#include "graph/filter_taps.hpp"
#include "layers/backbones/families.hpp"
#include "layers/spatial.hpp"
#include "tensor/numbers.hpp"

namespace tarn {
namespace {

constexpr double kVitEps = 1e-6;

/// PyTorch's bicubic interpolation with antialiasing, which timm uses for position embeddings.
Tensor resize_smoothly(const Tensor& x, int axis, int64_t size) {
  if (x.shape()[axis] == size) return x;
  std::vector<Taps<double>> all;
  size_t terms = 0;
  for (int64_t entry = 0; entry < size; ++entry)
    terms = std::max(terms, all.emplace_back(filter_taps<double>(x.shape()[axis], size, entry, true)).weights.size());
  std::vector<int64_t> indices(all.size() * terms);
  std::vector<double> weights(indices.size());
  for (size_t entry = 0; entry < all.size(); ++entry) {
    for (size_t tap = 0; tap < all[entry].weights.size(); ++tap) {
      indices[entry * terms + tap] = all[entry].first + static_cast<int64_t>(tap);
      weights[entry * terms + tap] = all[entry].weights[tap];
    }
  }
  return gather(x, axis, indices, static_cast<int64_t>(terms), weights);
}

struct VisionTransformer {
  void operator()(Network& net) const {
    const int64_t patches = image_size / patch_size * (image_size / patch_size);
    std::vector<std::string> parts{"patch_embed"};
    const auto add_learned = [&](const char* name, int64_t tokens) {
      net.add<TensorLayer>({.shape = {1, tokens, width}, .learned = true}, {parts.emplace_back(name), {"input"}});
    };
    net.add<PatchEmbed>({width, patch_size}, {"patch_embed"});
    add_learned("pos_embed", patches + (registers > 0 ? 0 : 1));
    add_learned("cls_token", 1);
    if (registers > 0) add_learned("reg_token", registers);
    std::string last = net.add<ToTokens>({}, {"tokens", parts}).name();
    for (size_t stage = 1, block = 0; stage <= 4; ++stage) {
      for (; block < depth * stage / 4; ++block)
        last = net.add<TransformerBlock>({width / 64, layer_scale}, {fmt::format("blocks.{}", block), {last}}).name();
      if (stage == 4) last = net.add<LayerNorm>({kVitEps}, {"norm"}).name();
      net.add<FromTokens>({}, {fmt::format("map{}", stage), {last, "patch_embed"}});
      end_stage(net, stage);
    }
    net.add<Narrow>({.length = 1, .dim = 2}, {"global_pool", {last}});
    net.add<Flatten>({}, {"features"});
  }

  int64_t width;
  size_t depth;
  int64_t patch_size;
  /// What the position embedding is for.
  int64_t image_size;
  bool layer_scale = false;
  int64_t registers = 0;
};

}  // namespace

void PatchEmbedOptions::declare(Schema& schema) {
  schema.add("embed_dim", embed_dim, "The channels of the output").required().at_least(1);
  schema.add("patch_size", patch_size, "The side of a patch").at_least(1);
}

Tensor PatchEmbed::forward(const Tensor& x) {
  const int64_t patch = options().patch_size;
  Shape whole = x.shape();
  for (const int axis : spatial_axes(x))
    whole = whole.with(axis, std::max<int64_t>((whole[axis] + patch / 2) / patch, 1) * patch);
  return proj_(resized_like(x, whole));
}

NamedTensors ToTokens::forward_all(const Tensors& inputs) {
  const Shape& map = inputs.front().shape();
  const auto is_tokens = [&](const Tensor& x) {
    return x.shape().rank() == 3 && x.shape()[0] == 1 && x.shape()[2] == map.channels();
  };
  if (map.rank() != 4 || inputs.size() < 2 || !std::all_of(inputs.begin() + 1, inputs.end(), is_tokens))
    fail("needs a map of patches, and then a position embedding and any tokens as [1, tokens, channels]");
  const Tensor embedding = permute(inputs[1], {0, 2, 1});
  const auto side = static_cast<int64_t>(std::sqrt(embedding.shape()[2]));
  const int64_t leading = embedding.shape()[2] - side * side;
  Tensor grid = reshape(slice(embedding, 2, leading, side * side), {1, map.channels(), side, side});
  for (const int axis : {3, 2}) grid = resize_smoothly(grid, axis, map[axis]);
  const Tensor patches = reshape(inputs.front() + grid, {map.batch(), map.channels(), map.positions()});
  if (inputs.size() == 2) return {{"output", patches}};
  Tensor first = permute(concat({inputs.begin() + 2, inputs.end()}), {0, 2, 1});
  if (leading > 0) first = first + slice(embedding, 2, 0, leading);
  return {{"output", concat({expand(first, first.shape().with(0, map.batch())), patches}, 2)}};
}

Tensor FromTokens::forward(const Tensor& tokens, const Tensor& map) {
  const int64_t count = map.shape().positions();
  if (tokens.shape().rank() != 3) fail("expected [channels, tokens], got {}", tokens.shape().sample().str());
  return reshape(slice(tokens, 2, tokens.shape()[2] - count, count), map.shape().with(1, tokens.shape().channels()));
}

void TransformerBlockOptions::declare(Schema& schema) {
  schema.add("num_heads", num_heads, "Must divide the channels").required().at_least(1);
  schema.add("layer_scale", layer_scale, "Whether each branch has a learned factor for each channel");
}

void TransformerBlock::on_build(const Shapes& inputs) {
  constexpr double kFirstScale = 1e-5;
  const int64_t channels = inputs.front().channels();
  if (channels % options().num_heads != 0)
    fail("num_heads = {} must divide the {} input channels", options().num_heads, channels);
  const auto add_linear = [&](const char* name, int64_t factor) {
    return &add<Linear>(name, {.out_features = factor * channels, .per_position = true});
  };
  to_qkv_ = {&add<LayerNorm>("norm1", {kVitEps}), add_linear("attn.qkv", 3)};
  from_heads_ = {add_linear("attn.proj", 1)};
  mlp_ = {&add<LayerNorm>("norm2", {kVitEps}), add_linear("mlp.fc1", 4), &add<Gelu>("mlp.act"),
          add_linear("mlp.fc2", 1)};
  for (size_t i = 0; options().layer_scale && i < gammas_.size(); ++i)
    gammas_[i] = add_parameter(fmt::format("ls{}.gamma", i + 1), {channels}, kFirstScale).value;
}

Tensor TransformerBlock::forward(const Tensor& x) {
  Tensor y = reshape(x, {x.shape().batch(), x.shape().channels(), x.shape().positions()});
  y = y + scaled(through(from_heads_, ops::self_attention(through(to_qkv_, y), options().num_heads)), gammas_[0]);
  return reshape(y + scaled(through(mlp_, y), gammas_[1]), x.shape());
}

Architectures vision_transformers() {
  Architectures all;
  const auto add = [&](std::string name, VisionTransformer net) { all.push_back({std::move(name), "head", net}); };
  for (const auto& [size, width, depth] : std::initializer_list<std::tuple<const char*, int64_t, size_t>>{
           {"tiny", 192, 12}, {"small", 384, 12}, {"base", 768, 12}, {"large", 1024, 24}}) {
    const bool is_tiny = width < 384;
    const bool is_large = depth > 12;
    for (const int64_t side : {224, 384}) {
      add(fmt::format("vit_{}_patch16_{}", size, side), {width, depth, 16, side});
      if (!is_tiny) add(fmt::format("vit_{}_patch32_{}", size, side), {width, depth, 32, side});
    }
    if (!is_large) add(fmt::format("deit_{}_patch16_224", size), {width, depth, 16, 224});
    if (is_tiny) continue;
    if (!is_large) add(fmt::format("vit_{}_patch8_224", size), {width, depth, 8, 224});
    add(fmt::format("vit_{}_patch14_dinov2", size), {width, depth, 14, 518, true});
    add(fmt::format("vit_{}_patch14_reg4_dinov2", size), {width, depth, 14, 518, true, 4});
  }
  return all;
}

}  // namespace tarn
