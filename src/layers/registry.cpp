#include "tarn/registry.hpp"

#include <algorithm>
#include <mutex>

#include "config/spelling.hpp"
#include "tarn/network.hpp"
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
          [](const auto& use) { use(Schema()); }};
}

std::mutex registry_mutex;

std::vector<LayerType>& registry() {
  static std::vector<LayerType> types{
      layer_type<Conv>("Convolution over 1 to 3 spatial axes"),
      layer_type<Linear>("A fully connected layer. It needs a vector per sample, so flatten first"),
      layer_type<BatchNorm>("Normalises each channel: over the batch in training, by running averages in inference"),
      layer_type<GroupNorm>("Normalises each group of channels within each sample"),
      layer_type<Lrn>("Local response normalisation: x / (k + alpha * the mean of x^2 over nearby channels)^beta"),
      layer_type<MaxPool>("The largest value of each window"),
      layer_type<AvgPool>("The average of each window"),
      layer_type<LpPool>("The Lp norm of each window"),
      layer_type<StochasticPool>("A cell of each window, drawn in proportion to its value"),
      layer_type<MaxUnpool>("Puts values back where a max_pool found its winners"),
      layer_type<Upsample>("Enlarges 1 to 3 spatial axes by whole factors"),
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
      layer_type<Add>("The sum of two or more inputs. One of shape [C, 1, 1] spreads over the cells of the others"),
      layer_type<Mul>("The product of two or more inputs, which spread as for add"),
      layer_type<Concat>("The channels of two or more inputs, joined"),
      nested_network(),
  };
  return types;
}

}  // namespace

void register_layer(LayerType type) {
  const std::lock_guard lock(registry_mutex);
  for (const LayerType& known : registry()) {
    if (equal_ignoring_case(known.name, type.name)) fail("a layer type \"{}\" is already registered", type.name);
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
