// Liu and others, "A ConvNet for the 2020s", and Woo and others, "ConvNeXt V2".
#include "layers/backbones/families.hpp"

namespace tarn {
namespace {

constexpr double kConvNeXtEps = 1e-6;

/// Strengthens the channels that stand out over the whole map.
class GlobalResponseNorm : public Module {
  void on_build(const Shapes& inputs) override {
    weight_ = add_parameter("weight", {inputs.front().channels()}, 0).value;
    bias_ = add_parameter("bias", {inputs.front().channels()}, 0).value;
  }

  Tensor forward(const Tensor& x) override {
    constexpr double kLeastSquare = 1e-30;  // the root has no gradient at 0
    const Tensor norms = ops::map(sqrt(sum(x * x, ops::cell_axes(x)) + kLeastSquare));
    return x * ops::map(1 + weight_ * norms / (mean(norms, {1}) + kConvNeXtEps)) + bias_;
  }

  Tensor weight_;
  Tensor bias_;
};

struct ConvNeXt {
  void operator()(Network& net) const {
    net.add<Conv>({.out_channels = width, .kernel_size = 4, .stride = 4}, {"stem.0"});
    net.add<LayerNorm>({kConvNeXtEps}, {"stem.1"});
    for (size_t stage = 0; stage < depths.size(); ++stage) {
      const std::string prefix = fmt::format("stages.{}.", stage);
      if (stage > 0) {
        net.add<LayerNorm>({kConvNeXtEps}, {prefix + "downsample.0"});
        net.add<Conv>({.out_channels = width << stage, .kernel_size = 2, .stride = 2}, {prefix + "downsample.1"});
      }
      for (int i = 0; i < depths[stage]; ++i) net.add<ConvNeXtBlock>(block, {fmt::format("{}blocks.{}", prefix, i)});
      end_stage(net, stage + 1);
    }
    add_global_pool(net);
    net.add<LayerNorm>({kConvNeXtEps}, {"head.norm"});
    net.add<Flatten>({}, {"features"});
  }

  int64_t width;
  std::array<int, 4> depths;
  ConvNeXtBlockOptions block{};
};

}  // namespace

void ConvNeXtBlockOptions::declare(Schema& schema) {
  schema.add("conv_mlp", conv_mlp, "Whether the perceptron's weights have the shape of a convolution's");
  schema.add("use_grn", use_grn, "Version 2: global response norm in place of a learned scale");
}

void ConvNeXtBlock::on_build(const Shapes& inputs) {
  const int64_t channels = inputs.front().channels();
  const auto add_product = [&](const char* name, int64_t width) -> Layer* {
    if (options().conv_mlp) return &add<Conv>(name, {.out_channels = width, .kernel_size = 1});
    return &add<Linear>(name, {.out_features = width, .per_position = true});
  };
  branch_ = {&add<Conv>("conv_dw", {.out_channels = channels, .kernel_size = 7, .padding = 3, .groups = channels}),
             &add<LayerNorm>("norm", {kConvNeXtEps}), add_product("mlp.fc1", 4 * channels), &add<Gelu>("mlp.act")};
  if (options().use_grn) branch_.push_back(&add<GlobalResponseNorm>("mlp.grn"));
  branch_.push_back(add_product("mlp.fc2", channels));
  if (!options().use_grn) gamma_ = add_parameter("gamma", {channels}, kConvNeXtEps).value;
}

Tensor ConvNeXtBlock::forward(const Tensor& x) { return x + scaled(through(branch_, x), gamma_); }

Architectures convnexts() {
  const std::initializer_list<std::pair<const char*, ConvNeXt>> sizes{
      {"atto", {40, {2, 2, 6, 2}, {true}}}, {"femto", {48, {2, 2, 6, 2}, {true}}}, {"pico", {64, {2, 2, 6, 2}, {true}}},
      {"nano", {80, {2, 2, 8, 2}, {true}}}, {"tiny", {96, {3, 3, 9, 3}}},          {"small", {96, {3, 3, 27, 3}}},
      {"base", {128, {3, 3, 27, 3}}},       {"large", {192, {3, 3, 27, 3}}}};
  Architectures all;
  for (const bool use_grn : {false, true}) {
    for (auto [size, net] : sizes) {
      net.block.use_grn = use_grn;
      all.push_back({fmt::format("convnext{}_{}", use_grn ? "v2" : "", size), "head.fc", net});
    }
  }
  return all;
}

}  // namespace tarn
