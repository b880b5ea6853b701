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
  return {"network", "A block of layers, listed under `layers`, whose names are its own",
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
      layer_type<Linear>("A fully connected layer on flattened features"),
      layer_type<BatchNorm>("Batch normalisation of each channel"),
      layer_type<MaxPool>("The largest value of each window"),
      layer_type<AvgPool>("The average of each window"),
      layer_type<LpPool>("The Lp norm of each window"),
      layer_type<StochasticPool>("A cell of each window, drawn in proportion to its value"),
      layer_type<MaxUnpool>("Puts values back where a max_pool found its winners"),
      layer_type<Relu>("max(x, 0)"),
      layer_type<LeakyRelu>("x where it is positive, otherwise x times a slope"),
      layer_type<Sigmoid>("1 / (1 + exp(-x))"),
      layer_type<Tanh>("The hyperbolic tangent"),
      layer_type<Gelu>("x times the normal distribution function of x"),
      layer_type<Silu>("x times sigmoid(x)"),
      layer_type<Softmax>("Softmax over the channels"),
      layer_type<Dropout>("Zeroes random values in training"),
      layer_type<Flatten>("All of a sample as one vector, channels first"),
      layer_type<Add>("The sum of the inputs"),
      layer_type<Mul>("The product of the inputs"),
      layer_type<Concat>("The channels of the inputs, joined"),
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
