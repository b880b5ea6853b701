#include "tarn/network.hpp"

#include <algorithm>
#include <functional>
#include <set>
#include <utility>

#include "config/text.hpp"
#include "layers/built_in.hpp"
#include "layers/weight_limit.hpp"
#include "tarn/registry.hpp"
#include "tensor/fail.hpp"

namespace tarn {
namespace {

struct ModelOptions {
  std::vector<int64_t> input;
  std::vector<std::string> outputs;
  std::vector<std::string> output_names;
  std::vector<double> loss_weights;

  void declare(Schema& schema) {
    schema.add("input", input, "One sample's shape, channels first").required().at_least(1);
    schema.add("outputs", outputs, "The layers that give the outputs, in place of the last");
    schema.add("output_names", output_names, "What the outputs are called, in place of their layers' names");
    schema.add("loss_weights", loss_weights, "The factor of each output's loss").at_least(0);
  }
};

struct InputOptions {
  std::string name;
  std::vector<int64_t> shape;

  void declare(Schema& schema) {
    schema.add("name", name, "What layers call it").required();
    schema.add("shape", shape, "One sample's shape, channels first").required().at_least(1);
  }
};

/// Runs `action`, and gives its errors the place of a key of `[model]`.
template <class Action>
void at_model_key(const Setting& model, const char* key, Action action) try {
  action();
} catch (const Error& error) {
  model[key].fail(fmt::format("[model]: {}: {}", key, error.what()));
}

Shape read_sample(const Setting& table, const char* key, const std::vector<int64_t>& sizes) {
  if (sizes.empty() || sizes.size() > 4) {
    table[key].fail(fmt::format("[model]: {} must list the channels and up to 3 sizes", key));
  }
  Shape sample;
  at_model_key(table, key, [&] { sample = Shape(sizes); });
  return sample;
}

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

Network::Network() = default;
Network::~Network() = default;

Network::Network(const Setting& config) {
  const Setting& model = config["model"];
  if (!model) fail("the configuration has no [model] table");
  const auto options = read_options<ModelOptions>(model, "[model]", {"layers", "more_inputs"});
  Shapes samples{read_sample(model, "input", options.input)};
  for (const Setting& table : model["more_inputs"] ? items_of(model["more_inputs"]) : Setting::List()) {
    const auto input = read_options<InputOptions>(table, "[model]: more_inputs");
    samples.push_back(read_sample(table, "shape", input.shape));
    at_model_key(model, "more_inputs", [&] { add_input(input.name); });
  }
  at_model_key(model, "input", [&] { joined_sample(samples); });
  set_input_samples(std::move(samples));
  if (!model["layers"]) model.fail("[model]: layers is required");
  add_all(model["layers"]);
  at_model_key(model, model["outputs"] ? "outputs" : "loss_weights",
               [&] { set_outputs(options.outputs, options.loss_weights); });
  if (model["output_names"]) at_model_key(model, "output_names", [&] { name_outputs(options.output_names); });
  check_weights_fit(model["layers"], *this);
}

void Network::add_all(const Setting& layers) {
  const auto* tables = layers.get_if<Setting::List>();
  if (tables == nullptr || tables->empty()) layers.fail("layers must be a list of one or more tables");
  for (const Setting& table : *tables) {
    Wiring wiring = read_wiring(table, nodes_.size());
    if (table["same_as"]) {
      std::string earlier;
      Schema schema;
      schema.add("same_as", earlier, "").required();
      schema.read(table, fmt::format("layer \"{}\"", wiring.name), {"name", "inputs"});
      if (!named_.contains(earlier) || named_.at(earlier).slot == 0)
        table.fail(fmt::format("layer \"{}\": same_as: no earlier layer is named \"{}\"", wiring.name, earlier));
      add({std::shared_ptr<void>(), &(*this)[earlier]}, std::move(wiring));
      continue;
    }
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
  Node node{layer.get(), std::move(wiring)};
  try {
    if (nodes_.size() == kMaxLayers) fail("a network is limited to {} layers", kMaxLayers);
    if (named_.contains(node.wiring.name)) fail("the name is taken. Choose another.");
    if (node.wiring.inputs.empty()) node.sources.push_back({nodes_.size(), 0});
    for (const std::string& input : node.wiring.inputs) node.sources.push_back(source_of(input));
    for (const Port& port : node.layer->extra_inputs()) {
      const Source& source = node.sources.emplace_back(Source{source_of(port.layer).slot, port.output});
      if (source.slot == 0) fail("the network's input has no mask. Name a pooling layer.");
      size_t& wanted = nodes_[source.slot - 1].outputs_wanted;
      wanted = std::max(wanted, port.output + 1);
    }
  } catch (const Error& error) {
    fail("{}: {}", node.layer->title(), error.what());
  }
  if (std::ranges::find(nodes_, node.layer, &Node::layer) == nodes_.end()) hold(std::move(layer), nodes_.size());
  for (const Source& source : node.sources) {
    if (source.slot > 0) nodes_[source.slot - 1].last_reader = nodes_.size();
  }
  named_[node.wiring.name] = {nodes_.size() + 1, 0};
  return *nodes_.emplace_back(std::move(node)).layer;
}

void Network::add_input(const std::string& name) {
  if (is_built()) fail("{}: cannot add an input after build()", title());
  if (!named_.try_emplace(name, Source{0, input_names_.size()}).second) fail("the name \"{}\" is taken", name);
  input_names_.push_back(name);
  set_input_samples({});
}

void Network::set_outputs(const std::vector<std::string>& names, std::vector<double> loss_weights) {
  if (is_built()) fail("{}: cannot choose the outputs after build()", title());
  std::vector<Source> sources(names.size());
  std::ranges::transform(names, sources.begin(), std::bind_front(&Network::source_of, this));
  const size_t count = std::max<size_t>(names.size(), 1);
  if (loss_weights.empty()) loss_weights.assign(count, 1);
  if (loss_weights.size() != count || !(std::ranges::min(loss_weights) >= 0) || loss_weights.front() == 0) {
    fail("loss_weights needs a number for each of the {} outputs: above 0 for the first, at least 0 for others", count);
  }
  outputs_ = std::move(sources);
  output_names_.clear();
  loss_weights_ = std::move(loss_weights);
}

void Network::name_outputs(std::vector<std::string> names) {
  if (names.size() != ends().size() || std::set(names.begin(), names.end()).size() != names.size())
    fail("needs another name for each of the {} outputs", ends().size());
  output_names_ = std::move(names);
}

std::vector<std::string> Network::output_names() const {
  return output_names_.empty() ? output_layers() : output_names_;
}

std::vector<std::string> Network::output_layers() const {
  std::vector<std::string> names;
  for (const auto& [slot, output] : ends()) names.push_back(slot == 0 ? input_names_[output] : wiring(slot - 1).name);
  return names;
}

std::string Network::final_type() const {
  const size_t slot = ends().front().slot;
  if (slot == 0) return {};
  const auto* block = dynamic_cast<const Network*>(&layer(slot - 1));
  return block != nullptr && is_built_in(*block) ? block->final_type() : layer(slot - 1).type();
}

bool Network::splits_at(size_t position) const {
  const auto reads_late = [&](const Source& source) {
    return source.slot > position || (source.slot == position && source.output == 0);
  };
  return std::ranges::all_of(ends(), reads_late) &&
         std::ranges::all_of(std::span(nodes_).subspan(position),
                             [&](const Node& node) { return std::ranges::all_of(node.sources, reads_late); });
}

Network::Source Network::source_of(const std::string& name) const {
  if (const auto found = named_.find(name); found != named_.end()) return found->second;
  std::vector<std::string> names = input_names_;
  for (const Node& node : nodes_) names.push_back(node.wiring.name);
  fail("no earlier layer is named \"{}\". {}", name, suggest(name, names));
}

Layer& Network::operator[](const std::string& name) const {
  const auto found = named_.find(name);
  if (found == named_.end()) return Layer::operator[](name);
  if (found->second.slot == 0) fail("\"{}\" is an input, and no layer", name);
  return layer(found->second.slot - 1);
}

Setting Network::settings() const {
  Setting::List tables;
  for (const Node& node : nodes_) {
    const Node& first = *std::ranges::find(nodes_, node.layer, &Node::layer);
    Setting table;
    table.set("name", encode(node.wiring.name));
    table.set(&first == &node ? "type" : "same_as", encode(&first == &node ? node.layer->type() : first.wiring.name));
    if (!node.wiring.inputs.empty()) table.set("inputs", encode(node.wiring.inputs));
    if (&first == &node) table.merge(node.layer->settings());
    tables.push_back(std::move(table));
  }
  Setting all(Setting::Table{{"layers", Setting(std::move(tables))}});
  Setting::List inputs;
  for (size_t i = 1; i < input_samples().size(); ++i) {
    InputOptions input{input_names_.at(i), {input_samples()[i].begin(), input_samples()[i].end()}};
    inputs.push_back(Schema::of(input).write());
  }
  if (!inputs.empty()) all.set("more_inputs", Setting(std::move(inputs)));
  if (!outputs_.empty()) all.set("outputs", encode(output_layers()));
  if (!output_names_.empty()) all.set("output_names", encode(output_names_));
  if (loss_weights_ != std::vector{1.0}) all.set("loss_weights", encode(loss_weights_));
  return all;
}

Tensors Network::flow(const Tensors& inputs) {
  std::vector<Tensors> slots{split_inputs(inputs, input_samples())};
  if (const size_t count = input_names_.size(); slots.front().size() != count)
    fail("takes {} input{}, got {}", count, count == 1 ? "" : "s", slots.front().size());
  const std::vector<Source> results = ends();
  const auto read = [&](const std::vector<Source>& sources) {
    Tensors tensors;
    for (const Source& source : sources) tensors.push_back(slots[source.slot][source.output]);
    return tensors;
  };
  for (Node& node : nodes_) {
    const Tensors operands = read(node.sources);
    for (const auto& [slot, output] : node.sources) {
      const bool is_spent = slot > 0 && nodes_[slot - 1].last_reader == slots.size() - 1;
      if (is_spent && std::ranges::count(results, slot, &Source::slot) == 0) slots[slot].clear();
    }
    slots.push_back(node.layer->call(operands, node.outputs_wanted));
    if (!node.output_shape) node.output_shape = slots.back().front().shape();
  }
  return read(results);
}

void Network::on_build(const Shapes& /*inputs*/) {
  if (nodes_.empty()) fail("has no layers");
  for (Node& node : nodes_) node.output_shape.reset();
}

Tensor Network::on_forward(const Tensor& x, Frame& /*frame*/) { return flow({x}).front(); }

Tensors Network::on_forward_all(const Tensors& inputs, Frame& frame) {
  return inputs.size() == 1 && outputs_.size() <= 1 ? Layer::on_forward_all(inputs, frame) : flow(inputs);
}

}  // namespace tarn
