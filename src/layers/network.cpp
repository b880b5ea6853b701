#include "tarn/network.hpp"

#include <algorithm>

#include "config/spelling.hpp"
#include "graph/random.hpp"
#include "graph/recorder.hpp"
#include "layers/weight_limit.hpp"
#include "tarn/ops.hpp"
#include "tarn/registry.hpp"
#include "tensor/fail.hpp"

namespace tarn {
namespace {

struct ModelOptions {
  std::vector<int64_t> input;

  void declare(Schema& schema) {
    schema.add("input", input, "One sample's shape, channels first").required().at_least(1);
  }
};

Wiring read_wiring(const Setting& table, size_t position) {
  Wiring wiring{std::to_string(position)};
  try {
    if (table["name"]) decode(table["name"], wiring.name);
    if (table["inputs"]) decode(table["inputs"], wiring.inputs);
  } catch (const Error& error) {
    table.fail(fmt::format("layer \"{}\": a layer's name {}", wiring.name, error.what()));
  }
  if (table["inputs"] && wiring.inputs.empty()) table.fail(fmt::format("layer \"{}\": inputs is empty", wiring.name));
  return wiring;
}

}  // namespace

Network::Network(const Setting& config) {
  const Setting& model = config["model"];
  if (!model) fail("the configuration has no [model] table");
  const auto sizes = read_options<ModelOptions>(model, "[model]", {"layers"}).input;
  if (sizes.empty() || sizes.size() > 4) model["input"].fail("[model]: input must list the channels and up to 3 sizes");
  try {
    sample_shape_ = Shape(sizes);
  } catch (const Error& error) {
    model["input"].fail(fmt::format("[model]: input: {}", error.what()));
  }
  if (!model["layers"]) model.fail("[model]: layers is required");
  add_all(model["layers"]);
  check_weights_fit(model["layers"], *sample_shape_);
}

void Network::add_all(const Setting& layers) {
  const auto* tables = layers.get_if<Setting::List>();
  if (tables == nullptr || tables->empty()) layers.fail("layers must be a list of one or more tables");
  for (const Setting& table : *tables) {
    Wiring wiring = read_wiring(table, nodes_.size());
    auto layer = make_layer(table, wiring.name);
    layer->set_name(wiring.name, table.place());
    add(std::move(layer), std::move(wiring));
  }
}

Layer& Network::add(std::shared_ptr<Layer> layer, Wiring wiring) {
  if (layer == nullptr || layer.get() == this) fail("a network takes another layer, not null or itself");
  if (is_built()) fail("{}: cannot add a layer after build()", title());
  if (wiring.name.empty()) wiring.name = std::to_string(nodes_.size());
  if (layer->name().empty()) layer->set_name(wiring.name);
  Node node{std::move(layer), std::move(wiring)};
  node.repeated = node.layer.use_count() > 1 && std::ranges::find(nodes_, node.layer, &Node::layer) != nodes_.end();
  try {
    if (nodes_.size() == kMaxLayers) fail("a network is limited to {} layers", kMaxLayers);
    if (slots_.contains(node.wiring.name)) fail("the name is taken. Choose another.");
    if (node.wiring.inputs.empty()) node.sources.push_back({nodes_.size(), 0});
    for (const std::string& input : node.wiring.inputs) node.sources.push_back({slot_of(input), 0});
    for (const Port& port : node.layer->extra_inputs()) {
      const Source& source = node.sources.emplace_back(Source{slot_of(port.layer), port.output});
      if (source.slot == 0) fail("the network's input has no mask. Name a pooling layer.");
      size_t& wanted = nodes_[source.slot - 1].outputs_wanted;
      wanted = std::max(wanted, port.output + 1);
    }
  } catch (const Error& error) {
    fail("{}: {}", node.layer->title(), error.what());
  }
  for (const Source& source : node.sources) {
    if (source.slot > 0) nodes_[source.slot - 1].last_reader = nodes_.size();
  }
  slots_[node.wiring.name] = nodes_.size() + 1;
  return *nodes_.emplace_back(std::move(node)).layer;
}

size_t Network::slot_of(const std::string& name) const {
  if (const auto found = slots_.find(name); found != slots_.end()) return found->second;
  std::vector<std::string> names{"input"};
  for (const Node& node : nodes_) names.push_back(node.wiring.name);
  fail("no earlier layer is named \"{}\". {}", name, suggest(name, names));
}

Layer& Network::operator[](const std::string& name) const {
  const size_t slot = slot_of(name);
  if (slot == 0) fail("\"input\" is no layer");
  return layer(slot - 1);
}

const Shape& Network::sample_shape() const {
  if (!sample_shape_) fail("the network has no input shape before build()");
  return *sample_shape_;
}

Setting Network::settings() const {
  Setting::List tables;
  for (const Node& node : nodes_) {
    if (node.repeated) {
      fail("{} is used twice, which a model file cannot say. Save weights_of() the network instead.",
           node.layer->title());
    }
    Setting table;
    table.set("name", encode(node.wiring.name));
    table.set("type", encode(node.layer->type()));
    if (!node.wiring.inputs.empty()) table.set("inputs", encode(node.wiring.inputs));
    table.merge(node.layer->settings());
    tables.push_back(std::move(table));
  }
  return Setting(Setting::Table{{"layers", Setting(std::move(tables))}});
}

std::vector<Layer*> Network::children() const {
  std::vector<Layer*> layers;
  for (const Node& node : nodes_) {
    if (!node.repeated) layers.push_back(node.layer.get());
  }
  return layers;
}

template <class Call>
Tensor Network::flow(const Tensor& x, Call call) {
  std::vector<Tensors> slots{{x}};
  for (Node& node : nodes_) {
    Tensors inputs;
    for (const Source& source : node.sources) inputs.push_back(slots[source.slot][source.output]);
    for (const Source& source : node.sources) {
      if (source.slot > 0 && nodes_[source.slot - 1].last_reader == slots.size() - 1) slots[source.slot].clear();
    }
    slots.push_back(call(node, inputs));
  }
  return slots.back().front();
}

void Network::on_build(const Shapes& inputs) {
  if (nodes_.empty()) fail("has no layers");
  uint64_t position = 0;
  flow(placeholder(inputs.front()), [&](Node& node, const Tensors& symbols) {
    Tensors outputs = node.layer->build_all(symbols, device(), random::derive(seed(), position++), node.outputs_wanted);
    node.output_shape = outputs.front().shape();
    return outputs;
  });
  sample_shape_ = inputs.front().sample();
}

Tensor Network::on_forward(const Tensor& x, Frame& frame) {
  return flow(x, [&](Node& node, const Tensors& inputs) {
    return node.layer->forward_all(inputs, frame.mode(), node.outputs_wanted);
  });
}

Tensor Network::on_backward(const Tensor& grad, const Frame& /*frame*/) {
  Tensors grads(nodes_.size() + 1);
  grads.back() = grad;
  for (size_t position = nodes_.size(); position-- > 0;) {
    const Node& node = nodes_[position];
    const Tensor output_grad = std::move(grads[position + 1]);
    if (!output_grad) {
      node.layer->discard_frame();
      continue;
    }
    const Tensors input_grads = node.layer->backward_all(output_grad);
    for (size_t i = 0; i < input_grads.size(); ++i) {
      Tensor& total = grads[node.sources[i].slot];
      if (input_grads[i]) total = total ? ops::map(total + input_grads[i]) : input_grads[i];
    }
  }
  return grads.front();
}

}  // namespace tarn
