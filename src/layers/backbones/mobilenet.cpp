// The networks of inverted residual blocks: Howard and others, "Searching for MobileNetV3"; Qin and others,
// "MobileNetV4"; Tan and Le, "EfficientNet".
#include <cmath>

#include "layers/backbones/families.hpp"
#include "tarn/registry.hpp"
#include "tensor/fail.hpp"

namespace tarn {
namespace {

/// To a multiple of 8, and never down by more than a tenth.
int64_t round_channels(double channels) {
  const int64_t nearest = std::max<int64_t>(static_cast<int64_t>(channels + 4) / 8 * 8, 8);
  return static_cast<double>(nearest) < 0.9 * channels ? nearest + 8 : nearest;
}

/// What the three families share. Blocks are named "blocks.GROUP.NUMBER", and a stage ends before each stride.
class MobileBuilder {
 public:
  /// Gives an inverted block, which has so many input channels, its squeeze and excitation.
  using Excite = void (*)(InvertedResidualOptions&, int64_t);
  struct Universal {
    int count;
    int64_t start_kernel;
    int64_t mid_kernel;
    double ratio;
  };

  MobileBuilder(Network& net, double width, int64_t stem, const char* activation) : net_(net), width_(width) {
    with(activation).conv({"conv_stem", "bn1", "act1"}, stem, 3, 2);
  }

  /// Holds for all that follows.
  MobileBuilder& with(const char* activation, Excite excite = nullptr) {
    std::tie(activation_, excite_) = std::pair(activation, excite);
    return *this;
  }

  MobileBuilder& group() {
    std::tie(group_, block_) = std::pair(group_ + 1, 0);
    return *this;
  }

  MobileBuilder& plain(int64_t channels, int64_t kernel, int64_t stride = 1) {
    const std::string name = next_block(stride);
    conv({name + ".conv", name + ".bn1", name + ".act"}, widened(channels), kernel, stride);
    return *this;
  }

  /// Halves the size. It expands with a full convolution, in place of a pointwise and a depthwise one.
  void fused(int64_t channels, double ratio) {
    const std::string name = next_block(2);
    conv({name + ".conv_exp", name + ".bn1", name + ".act"}, expanded(ratio), 3, 2);
    conv({name + ".conv_pwl", name + ".bn2", ""}, widened(channels), 1, 1);
  }

  /// The first of the `count` blocks has the stride.
  MobileBuilder& inverted(int count, int64_t channels, int64_t kernel, double ratio, int64_t stride = 1) {
    for (; count > 0; --count, stride = 1) {
      InvertedResidualOptions block{widened(channels), stride, 1, kernel, "batch_norm", activation_};
      if (ratio > 1) block.hidden_channels = expanded(ratio);
      if (excite_ != nullptr) excite_(block, channels_);
      channels_ = net_.add<InvertedResidual>(block, {next_block(stride)}).options().out_channels;
    }
    return *this;
  }

  /// The first block halves the size.
  void universal(int64_t channels, std::initializer_list<Universal> blocks) {
    for (int64_t stride = 2; auto [count, start, mid, ratio] : blocks) {
      for (; count > 0; --count, stride = 1, channels_ = widened(channels))
        net_.add<UniversalInvertedResidual>({widened(channels), stride, expanded(ratio), start, mid},
                                            {next_block(stride)});
    }
  }

  /// A convolution, and then the batch norm and the activation if they have names.
  void conv(const std::array<std::string, 3>& names, int64_t channels, int64_t kernel, int64_t stride) {
    const auto& [own, norm, act] = names;
    net_.add<Conv>({channels_ = channels, kernel, stride, kernel / 2, 1, 1, norm.empty()}, {own});
    if (!norm.empty()) net_.add<BatchNorm>({}, {norm});
    if (!act.empty()) net_.add(make_layer(Setting(Setting::Table{{"type", encode(activation_)}}), act), {act});
  }

 private:
  int64_t widened(int64_t channels) const { return round_channels(static_cast<double>(channels) * width_); }
  int64_t expanded(double ratio) const { return round_channels(static_cast<double>(channels_) * ratio); }

  std::string next_block(int64_t stride) {
    if (stride > 1 && strides_++ > 0) end_stage(net_, strides_ - 1);
    return fmt::format("blocks.{}.{}", group_, block_++);
  }

  Network& net_;
  double width_;
  std::string activation_;
  Excite excite_ = nullptr;
  int64_t channels_ = 0;
  int group_ = 0;
  int block_ = 0;
  size_t strides_ = 0;
};

void excite_as_v3(InvertedResidualOptions& block, int64_t input) {
  block.se_channels =
      round_channels(static_cast<double>(block.hidden_channels > 0 ? block.hidden_channels : input) / 4);
  block.se_activation = "relu";
  block.se_gate = "hardsigmoid";
}

void add_mobile_head(Network& net, MobileBuilder& add, int64_t last_map, int64_t features, const char* norm) {
  add.group().plain(last_map, 1);
  end_stage(net, 4);
  add_global_pool(net);
  add.conv({"conv_head", norm, "act2"}, features, 1, 1);
  net.add<Flatten>({}, {"features"});
}

void mobilenetv3_small(Network& net, double width) {
  MobileBuilder add(net, width, 16, "hardswish");
  add.with("relu", excite_as_v3).inverted(1, 16, 3, 1, 2);
  add.with("relu").group().inverted(1, 24, 3, 4.5, 2).inverted(1, 24, 3, 3.67);
  add.with("hardswish", excite_as_v3).group().inverted(1, 40, 5, 4, 2).inverted(2, 40, 5, 6);
  add.group().inverted(2, 48, 5, 3);
  add.group().inverted(3, 96, 5, 6, 2);
  add_mobile_head(net, add, 576, 1024, "");
}

void mobilenetv3_large(Network& net, double width) {
  MobileBuilder add(net, width, 16, "hardswish");
  add.with("relu").inverted(1, 16, 3, 1);
  add.group().inverted(1, 24, 3, 4, 2).inverted(1, 24, 3, 3);
  add.with("relu", excite_as_v3).group().inverted(3, 40, 5, 3, 2);
  add.with("hardswish").group().inverted(1, 80, 3, 6, 2).inverted(1, 80, 3, 2.5).inverted(2, 80, 3, 2.3);
  add.with("hardswish", excite_as_v3).group().inverted(2, 112, 3, 6);
  add.group().inverted(3, 160, 5, 6, 2);
  add_mobile_head(net, add, 960, 1280, "");
}

void mobilenetv4_small(Network& net, double width) {
  MobileBuilder add(net, width, 32, "relu");
  add.plain(32, 3, 2).plain(32, 1);
  add.group().plain(96, 3, 2).plain(64, 1);
  add.group().universal(96, {{1, 5, 5, 3}, {4, 0, 3, 2}, {1, 3, 0, 4}});
  add.group().universal(128, {{1, 3, 3, 6}, {1, 5, 5, 4}, {1, 0, 5, 4}, {1, 0, 5, 3}, {2, 0, 3, 4}});
  add_mobile_head(net, add, 960, 1280, "norm_head");
}

void mobilenetv4_medium(Network& net) {
  MobileBuilder add(net, 1, 32, "relu");
  add.fused(48, 4);
  add.group().universal(80, {{1, 3, 5, 4}, {1, 3, 3, 2}});
  add.group().universal(
      160, {{1, 3, 5, 6}, {2, 3, 3, 4}, {1, 3, 5, 4}, {1, 3, 3, 4}, {1, 3, 0, 4}, {1, 0, 0, 2}, {1, 3, 0, 4}});
  add.group().universal(256, {{1, 5, 5, 6},
                              {1, 5, 5, 4},
                              {2, 3, 5, 4},
                              {1, 0, 0, 4},
                              {1, 3, 0, 4},
                              {1, 3, 5, 2},
                              {1, 5, 5, 4},
                              {2, 0, 0, 4},
                              {1, 5, 0, 2}});
  add_mobile_head(net, add, 960, 1280, "norm_head");
}

void mobilenetv4_large(Network& net) {
  MobileBuilder add(net, 1, 24, "relu");
  add.fused(48, 4);
  add.group().universal(96, {{1, 3, 5, 4}, {1, 3, 3, 4}});
  add.group().universal(192, {{1, 3, 5, 4}, {3, 3, 3, 4}, {1, 3, 5, 4}, {5, 5, 3, 4}, {1, 3, 0, 4}});
  add.group().universal(
      512, {{4, 5, 5, 4}, {1, 5, 0, 4}, {1, 5, 3, 4}, {2, 5, 0, 4}, {1, 5, 3, 4}, {1, 5, 5, 4}, {3, 5, 0, 4}});
  add_mobile_head(net, add, 960, 1280, "norm_head");
}

struct EfficientNet {
  void operator()(Network& net) const {
    const auto deepened = [&](int blocks) { return static_cast<int>(std::ceil(blocks * depth)); };
    MobileBuilder add(net, width, round_channels(32 * width), "silu");
    add.with("silu", [](InvertedResidualOptions& block, int64_t input) {
      block.se_channels = input / 4;
      block.se_activation = "silu";
    });
    add.inverted(deepened(1), 16, 3, 1);
    add.group().inverted(deepened(2), 24, 3, 6, 2);
    add.group().inverted(deepened(2), 40, 5, 6, 2);
    add.group().inverted(deepened(3), 80, 3, 6, 2);
    add.group().inverted(deepened(3), 112, 5, 6);
    add.group().inverted(deepened(4), 192, 5, 6, 2);
    add.group().inverted(deepened(1), 320, 3, 6);
    end_stage(net, 4);
    add.conv({"conv_head", "bn2", "act2"}, round_channels(1280 * width), 1, 1);
    add_global_pool(net);
    net.add<Flatten>({}, {"features"});
  }

  double width;
  double depth;
};

}  // namespace

void UniversalInvertedResidualOptions::declare(Schema& schema) {
  schema.add("out_channels", out_channels, "The channels of the output").required().at_least(1);
  schema.add("stride", stride, "By which each size shrinks").at_least(1);
  schema.add("hidden_channels", hidden_channels, "The channels in the middle").required().at_least(1);
  schema.add("start_kernel_size", start_kernel_size, "Of the depthwise convolution before those, or 0").at_least(0);
  schema.add("mid_kernel_size", mid_kernel_size, "Of the one on them, or 0").at_least(0);
}

void UniversalInvertedResidual::on_build(const Shapes& inputs) {
  const auto [channels, stride, hidden, start, mid] = options();
  if (stride > 1 && start + mid == 0) fail("a stride needs start_kernel_size or mid_kernel_size");
  const int64_t given = inputs.front().channels();
  branch_ = {};
  if (start > 0)
    branch_.push_back(&add<ConvBlock>("dw_start", {given, start, mid > 0 ? 1 : stride, given, "batch_norm", "none"}));
  branch_.push_back(&add<ConvBlock>("pw_exp", {hidden, 1}));
  if (mid > 0) branch_.push_back(&add<ConvBlock>("dw_mid", {hidden, mid, stride, hidden}));
  branch_.push_back(&add<ConvBlock>("pw_proj", {.out_channels = channels, .kernel_size = 1, .activation = "none"}));
}

Architectures mobilenets() {
  Architectures all;
  const auto add = [&](std::string name, std::function<void(Network&)> layers) {
    all.push_back({std::move(name), "classifier", std::move(layers)});
  };
  const auto at = [](auto layers, double width) { return [=](Network& net) { layers(net, width); }; };
  for (const int percent : {50, 75, 100}) {
    add(fmt::format("mobilenetv3_small_{:03}", percent), at(mobilenetv3_small, percent / 100.0));
    if (percent > 50) add(fmt::format("mobilenetv3_large_{:03}", percent), at(mobilenetv3_large, percent / 100.0));
  }
  add("mobilenetv4_conv_small_050", at(mobilenetv4_small, 0.5));
  add("mobilenetv4_conv_small", at(mobilenetv4_small, 1));
  add("mobilenetv4_conv_medium", mobilenetv4_medium);
  add("mobilenetv4_conv_large", mobilenetv4_large);
  for (int size = 0;
       const EfficientNet net : {EfficientNet{1, 1}, {1, 1.1}, {1.1, 1.2}, {1.2, 1.4}, {1.4, 1.8}, {1.6, 2.2}})
    add(fmt::format("efficientnet_b{}", size++), net);
  return all;
}

}  // namespace tarn
