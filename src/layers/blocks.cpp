#include "tarn/blocks.hpp"

#include "config/text.hpp"
#include "tarn/pooling_layers.hpp"
#include "tarn/registry.hpp"
#include "tensor/fail.hpp"

namespace tarn {
namespace {

constexpr double kMostBlockFactor = 16;

bool is_none(const std::string& type) { return equal_ignoring_case(type, "none"); }

template <class Options>
void declare_block_output(Options& options, Schema& schema) {
  schema.add("out_channels", options.out_channels, "The channels of the output").required().at_least(1);
  schema.add("stride", options.stride, "By which each size shrinks").at_least(1);
}

template <class Options>
void declare_block_layers(Options& options, Schema& schema) {
  schema.add("norm", options.norm, R"(The type of the layer after each convolution. With "none" those have a bias)");
  schema.add("activation", options.activation, R"(The type of a layer, or "none")");
}

void declare_block_kernel(int64_t& kernel_size, Schema& schema) {
  schema.add("kernel_size", kernel_size, "Odd; half of it is the padding").at_least(1);
}

}  // namespace

void ChainedModule::append(Chain& chain, const std::array<std::string, 3>& names, const ConvBlockOptions& options) {
  if (options.kernel_size % 2 == 0) fail("kernel_size must be odd, got {}", options.kernel_size);
  chain.push_back(&add<Conv>(names[0], {.out_channels = options.out_channels,
                                        .kernel_size = options.kernel_size,
                                        .stride = options.stride,
                                        .padding = options.kernel_size / 2,
                                        .groups = options.groups,
                                        .bias = is_none(options.norm)}));
  append(chain, names[1], options.norm);
  append(chain, names[2], options.activation);
}

void ChainedModule::append(Chain& chain, const std::string& name, const std::string& type) {
  if (!is_none(type)) chain.push_back(&add(name, make_layer(Setting(Setting::Table{{"type", encode(type)}}), name)));
}

Tensor ChainedModule::through(const Chain& chain, Tensor x) {
  for (Layer* layer : chain) x = (*layer)(x);
  return x;
}

Tensor ChainedModule::with_shortcut(const Chain& chain, const Tensor& x, int64_t stride) {
  Tensor y = through(chain, x);
  return stride == 1 && y.shape() == x.shape() ? ops::map(x + y) : y;
}

void ConvBlockOptions::declare(Schema& schema) {
  declare_block_output(*this, schema);
  declare_block_kernel(kernel_size, schema);
  schema.add("groups", groups, "As for conv").at_least(1);
  declare_block_layers(*this, schema);
}

void ConvBlock::on_build(const Shapes& /*inputs*/) { append(layers_ = {}, {"conv", "bn", "act"}, options()); }

void ResidualBlockOptions::declare(Schema& schema) {
  declare_block_output(*this, schema);
  schema.add("bottleneck", bottleneck, "Three convolutions through a quarter of the channels, in place of two");
  declare_block_layers(*this, schema);
  schema.add("activate_sum", activate_sum, "Whether an activation follows the addition");
}

void ResidualBlock::on_build(const Shapes& inputs) {
  const auto& [channels, stride, bottleneck, norm, activation, activate_sum] = options();
  if (bottleneck && channels % 4 != 0) fail("a bottleneck's out_channels must be a multiple of 4, got {}", channels);
  branch_ = shortcut_ = after_ = {};
  const int count = bottleneck ? 3 : 2;
  const auto numbered = [](const char* name, int number) { return name + std::to_string(number); };
  for (int i = 1; i <= count; ++i) {
    append(branch_, {numbered("conv", i), numbered("bn", i), numbered("act", i)},
           {.out_channels = bottleneck && i < count ? channels / 4 : channels,
            .kernel_size = bottleneck && i != 2 ? 1 : 3,
            .stride = i == count - 1 ? stride : 1,
            .norm = norm,
            .activation = i < count ? activation : "none"});
  }
  if (stride > 1 || inputs.front().channels() != channels)
    append(shortcut_, {"downsample.0", "downsample.1", ""}, {channels, 1, stride, 1, norm, "none"});
  if (activate_sum) append(after_, numbered("act", count), activation);
}

Tensor ResidualBlock::forward(const Tensor& x) {
  const Tensor change = through(branch_, x);
  return through(after_, change + through(shortcut_, x));
}

void SqueezeExciteOptions::declare(Schema& schema) {
  schema.add("channels", channels, "Those that the means are squeezed into").required().at_least(1);
  schema.add("activation", activation, "The type of the layer after that");
  schema.add("gate", gate, "The type of the layer that gives the factors");
}

void SqueezeExcite::on_build(const Shapes& inputs) {
  factors_ = {&add<AvgPool>("pool", {.output_size = 1})};
  append(factors_, {"conv_reduce", "", "act"}, {options().channels, 1, 1, 1, "none", options().activation});
  append(factors_, {"conv_expand", "", "gate"}, {inputs.front().channels(), 1, 1, 1, "none", options().gate});
}

void InvertedResidualOptions::declare(Schema& schema) {
  declare_block_output(*this, schema);
  schema.add("expand_ratio", expand_ratio, "The depthwise channels for each of the input's")
      .at_least(1)
      .at_most(kMostBlockFactor);
  declare_block_kernel(kernel_size, schema);
  declare_block_layers(*this, schema);
  schema.add("hidden_channels", hidden_channels, "Unless 0, the depthwise channels, in place of expand_ratio")
      .at_least(0);
  schema.add("se_channels", se_channels, "Unless 0, the channels of a squeeze_excite after those").at_least(0);
  schema.add("se_activation", se_activation, "Its activation");
  schema.add("se_gate", se_gate, "Its gate");
}

void InvertedResidual::on_build(const Shapes& inputs) {
  const auto& [channels, stride, ratio, kernel_size, norm, activation, hidden, squeezed, se_activation, gate] =
      options();
  const int64_t wide = hidden > 0 ? hidden : inputs.front().channels() * ratio;
  const bool expands = hidden > 0 || ratio > 1;
  branch_ = {};
  if (expands) append(branch_, {"conv_pw", "bn1", "act1"}, {wide, 1, 1, 1, norm, activation});
  append(branch_, {"conv_dw", expands ? "bn2" : "bn1", "act2"}, {wide, kernel_size, stride, wide, norm, activation});
  if (squeezed > 0) branch_.push_back(&add<SqueezeExcite>("se", {squeezed, se_activation, gate}));
  append(branch_, {expands ? "conv_pwl" : "conv_pw", expands ? "bn3" : "bn2", ""}, {channels, 1, 1, 1, norm, "none"});
}

void UNetOptions::declare(Schema& schema) {
  schema.add("channels", channels, "The width of each level, from the full size down").required().at_least(1);
  schema.add("depths", depths, "The conv_blocks of each level on the way down; 1, and then 2 each")
      .at_least(1)
      .at_most(kMostBlockFactor);
  schema.add("downsample", downsample, "How a level halves the size").one_of({"max_pool", "stride"});
  declare_block_layers(*this, schema);
}

void UNet::on_build(const Shapes& /*inputs*/) {
  constexpr size_t kMostLevels = 12;
  const auto& [channels, depths, downsample, norm, activation] = options();
  if (channels.empty() || channels.size() > kMostLevels) fail("channels must list 1 to {} levels", kMostLevels);
  if (!depths.empty() && depths.size() != channels.size())
    fail("depths needs a number for each of the {} levels", channels.size());
  const auto add_block = [this](const std::string& name, int64_t width, int64_t stride) {
    return &add<ConvBlock>(name, {width, 3, stride, 1, options().norm, options().activation});
  };
  levels_.assign(channels.size(), {});
  for (size_t level = 0; level < levels_.size(); ++level) {
    Chain& down = levels_[level].down;
    if (level > 0 && downsample == "max_pool")
      down.push_back(&add<MaxPool>(fmt::format("pool{}", level), {.kernel_size = 2}));
    for (int64_t i = 0; i < (depths.empty() ? (level == 0 ? 1 : 2) : depths[level]); ++i)
      down.push_back(add_block(fmt::format("down{}.{}", level, i), channels[level], level > 0 && down.empty() ? 2 : 1));
  }
  for (size_t level = levels_.size() - 1; level-- > 0;) {
    levels_[level].up = &add<ConvTranspose>(fmt::format("up{}", level), {channels[level], 2, 2});
    levels_[level].merge = add_block(fmt::format("merge{}", level), channels[level], 1);
  }
}

Tensor UNet::from_level(size_t level, const Tensor& x) {
  const auto& [down, up, merge] = levels_[level];
  Tensor skip = through(down, x);
  if (up == nullptr) return skip;
  const Tensor below = (*up)(from_level(level + 1, skip));
  if (below.shape() != skip.shape())
    fail("with {} levels, each size of its input must be a multiple of {}", levels_.size(), 1 << (levels_.size() - 1));
  return (*merge)(below + skip);
}

}  // namespace tarn
