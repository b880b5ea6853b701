#include "tarn/registry.hpp"

#include <algorithm>
#include <mutex>

#include "config/text.hpp"
#include "layers/built_in.hpp"
#include "tarn/backbones.hpp"
#include "tarn/pooling_layers.hpp"
#include "tensor/fail.hpp"

namespace tarn {
namespace {

LayerType nested_network() {
  return {"network",
          "A block of layers, listed under `layers`, with names of its own. Weights are `BLOCK.LAYER.weight`",
          [](const Setting& table, std::string_view subject) {
            Schema().read(table, subject, {"type", "name", "inputs", "layers"});
            if (!table["layers"]) table.fail(fmt::format("{}: layers is required", subject));
            auto network = std::make_shared<Network>();
            network->add_all(table["layers"]);
            return network;
          },
          [](const auto& use) { use(Schema()); }, &typeid(Network)};
}

std::mutex registry_mutex;

const std::vector<LayerType>& built_in_types() {
  static const std::vector<LayerType> types{
      layer_type<Conv>("Convolution over 1 to 3 spatial axes"),
      layer_type<Linear>("A fully connected layer. It needs a vector per sample, so flatten first"),
      layer_type<BatchNorm>("Normalises each channel: over the batch in training, by running averages in inference"),
      layer_type<GroupNorm>("Normalises each group of channels within each sample"),
      layer_type<Lrn>("Local response normalisation: x / (k + alpha * the mean of x^2 over nearby channels)^beta"),
      layer_type<MaxPool>("The largest value of each window"),
      layer_type<AvgPool>("The average of each window"),
      layer_type<LpPool>("The Lp norm of each window"),
      layer_type<StochasticPool>("A position of each window, drawn in proportion to its value"),
      layer_type<MaxUnpool>("Puts values back where a max_pool found its winners"),
      layer_type<Upsample>("Resizes 1 to 3 spatial axes: by factors, to a size, or to that of a second input"),
      layer_type<Relu>("max(x, 0)"),
      layer_type<LeakyRelu>("x where it is positive, otherwise x times a slope"),
      layer_type<Relu6>("x, limited to the range from 0 to 6"),
      layer_type<Hardtanh>("x, limited to a range"),
      layer_type<Sigmoid>("1 / (1 + exp(-x))"),
      layer_type<Hardsigmoid>("relu6(x + 3) / 6"),
      layer_type<Tanh>("The hyperbolic tangent"),
      layer_type<Gelu>("x times the normal distribution function of x, in the exact form"),
      layer_type<Silu>("x times sigmoid(x)"),
      layer_type<Hardswish>("x times hardsigmoid(x)"),
      layer_type<Softmax>("Softmax over the channels. The cross_entropy loss takes logits, so it needs none"),
      layer_type<LogSoftmax>("The logarithm of the softmax over the channels"),
      layer_type<Dropout>("Zeroes random values in training, the same ones on every device, and scales up the rest"),
      layer_type<Flatten>("All of a sample as one vector, channels first"),
      layer_type<Reshape>("The values of a sample in a new shape, channels first"),
      layer_type<Identity>("The input as it is"),
      layer_type<Add>("The sum of two or more inputs. Any axis of size 1 broadcasts"),
      layer_type<Mul>("The product of two or more inputs, which broadcast as for add"),
      layer_type<Concat>("The channels of two or more inputs, joined"),
      nested_network(),
      // Programs may have used the names from here on for layers of their own.
      layer_type<ConvTranspose>("The transpose of a convolution, which enlarges by its stride"),
      layer_type<Attention>("Self-attention among a sample's positions, with the parameters of nn.MultiheadAttention"),
      layer_type<MatMul>("The product of two inputs that hold a matrix in their last two axes"),
      layer_type<InstanceNorm>("Normalises each channel within each sample"),
      layer_type<LayerNorm>("Normalises the channels of each position"),
      layer_type<Scale>("A learned factor for each channel"),
      layer_type<PRelu>("x where it is positive, otherwise x times a learned slope"),
      layer_type<Elu>("x where it is positive, otherwise alpha * (exp(x) - 1)"),
      layer_type<Mish>("x times tanh(softplus(x))"),
      layer_type<Softplus>("log(1 + exp(x))"),
      layer_type<ChannelDropout>("Dropout of whole channels of a sample"),
      layer_type<DropPath>("Dropout of whole samples, for the branch of a residual block"),
      layer_type<Pad>("Adds positions around 1 to 3 spatial axes"),
      layer_type<PixelShuffle>("Spreads groups of channels over blocks of positions"),
      layer_type<PixelUnshuffle>("Gathers blocks of positions into channels"),
      layer_type<Permute>("The axes in another order"),
      layer_type<Narrow>("Some channels, or some positions along another axis"),
      layer_type<Sub>("The first input minus the second, which broadcast as for add"),
      layer_type<Formula>("An element-wise formula of the inputs x, y, z, x4 and so on, which broadcast as for add"),
      layer_type<Constant>("The same tensor for every sample. Its input gives only the batch size"),
      layer_type<Expand>("Each sample, repeated along its axes of size 1"),
      layer_type<Reduce>("The mean, sum or maximum along some axes, which stay with a size of 1"),
      layer_type<Gather>("Chosen entries along an axis, or weighted sums of them"),
      layer_type<MelSpectrogram>(
          "The power in mel bands over time: [channels, samples] becomes [channels, mels, frames]"),
      layer_type<BandDropout>("Zeroes random bands along an axis in training, such as times or frequencies"),
      layer_type<Embedding>("A learned vector for each whole number: [...] becomes [embedding_dim, ...]"),
      layer_type<ConvBlock>("A convolution that keeps the size but for its stride, a norm and an activation"),
      layer_type<ResidualBlock>("ResNet's block, with the weight names of timm and torchvision"),
      layer_type<SqueezeExcite>("Scales each channel by a factor that it finds from the means of all"),
      layer_type<InvertedResidual>("The block of MobileNetV2, V3 and EfficientNet, with the weight names of timm"),
      layer_type<UniversalInvertedResidual>("MobileNetV4's block, with the weight names of timm"),
      layer_type<ConvNeXtBlock>("ConvNeXt's block, with the weight names of timm"),
      layer_type<TransformerBlock>("A ViT's block, on tokens or on a map, with the weight names of timm"),
      layer_type<PatchEmbed>("A vector for each patch of an image, which is first resized to whole patches"),
      layer_type<ToTokens>("A map of patches plus a position embedding, after any further inputs, as tokens"),
      layer_type<FromTokens>("The last tokens of the first input, as a map like the second"),
      layer_type<FeaturePyramid>("Merges a backbone's maps. Its inputs are the image and then those, finest first"),
      layer_type<UNet>("An encoder and a decoder of conv_blocks, whose levels are joined by addition"),
      layer_type<MemoryBank>("Each position's cosine distance to the nearest entry of a bank, which training fills"),
      layer_type<TensorLayer>("In a saved module: a tensor of its own, which the file holds under the layer's name"),
      layer_type<OperationLayer>("In a saved module: one function of its own code, with all its tensors as inputs"),
  };
  return types;
}

std::vector<LayerType>& registry() {
  static std::vector<LayerType> types = built_in_types();
  return types;
}

}  // namespace

bool is_built_in(const Layer& layer) {
  const auto type = std::ranges::find(built_in_types(), layer.type(), &LayerType::name);
  return type != built_in_types().end() && *type->cpp_type == typeid(layer);
}

bool is_registered(const Layer& layer) {
  const std::lock_guard lock(registry_mutex);
  const auto type = std::ranges::find(registry(), layer.type(), &LayerType::name);
  return type != registry().end() && (type->cpp_type == nullptr || *type->cpp_type == typeid(layer));
}

Setting default_options(const std::string& name) {
  Setting defaults;
  const std::vector<LayerType> types = layer_types();
  if (const auto type = std::ranges::find(types, name, &LayerType::name); type != types.end())
    type->show_options([&](const Schema& schema) { defaults = schema.write(); });
  return defaults;
}

std::vector<std::string> chosen_options(const Layer& layer) {
  if (dynamic_cast<const Network*>(&layer) != nullptr) return {};
  const Setting defaults = default_options(layer.type());
  const Setting settings = layer.settings();
  std::vector<std::string> options;
  if (const auto* entries = settings.get_if<Setting::Table>()) {
    for (const auto& [key, value] : *entries) {
      if (!defaults[key] || defaults[key].str() != value.str()) options.push_back(key + "=" + value.str());
    }
  }
  return options;
}

void register_layer(LayerType type) {
  const std::lock_guard lock(registry_mutex);
  const auto known = std::ranges::find_if(
      registry(), [&](const LayerType& each) { return equal_ignoring_case(each.name, type.name); });
  if (known != registry().end()) {
    // A program keeps its name when Tarn gains a layer of that name.
    if (std::ranges::count(built_in_types(), known->cpp_type, &LayerType::cpp_type) == 0)
      fail("a layer type \"{}\" is already registered", type.name);
    registry().erase(known);
  }
  registry().push_back(std::move(type));
}

std::vector<LayerType> layer_types() {
  const std::lock_guard lock(registry_mutex);
  return registry();
}

std::shared_ptr<Layer> make_layer(const Setting& table, const std::string& name) {
  const std::vector<LayerType> types = layer_types();
  std::vector<std::string> names;
  names.reserve(types.size());
  for (const LayerType& type : types) names.push_back(type.name);
  const std::string type = read_type(table, fmt::format("layer \"{}\"", name), names);
  return std::ranges::find(types, type, &LayerType::name)->make(table, fmt::format("layer \"{}\" ({})", name, type));
}

}  // namespace tarn
