#include "tarn/network.hpp"

#include <algorithm>
#include <functional>
#include <utility>

#include "config/spelling.hpp"
#include "graph/random.hpp"
#include "graph/recorder.hpp"
#include "layers/joined_inputs.hpp"
#include "layers/weight_limit.hpp"
#include "tarn/ops.hpp"
#include "tarn/registry.hpp"
#include "tensor/fail.hpp"

namespace tarn {
namespace {

struct ModelOptions {
  std::vector<int64_t> input;
  std::vector<std::string> outputs;
  std::vector<double> loss_weights;

  void declare(Schema& schema) {
    schema.add("input", input, "One sample's shape, channels first").required().at_least(1);
    schema.add("outputs", outputs, "The layers that give the outputs, in place of the last");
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
  at_model_key(model, "input", [&] { set_input_samples(samples); });
  if (!model["layers"]) model.fail("[model]: layers is required");
  add_all(model["layers"]);
  at_model_key(model, model["outputs"] ? "outputs" : "loss_weights",
               [&] { set_outputs(options.outputs, options.loss_weights); });
  check_weights_fit(model["layers"], *this);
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
  input_samples_.clear();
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
  loss_weights_ = std::move(loss_weights);
}

std::vector<std::string> Network::output_names() const {
  std::vector<std::string> names;
  for (const auto& [slot, output] : outputs())
    names.push_back(slot == 0 ? input_names_[output] : wiring(slot - 1).name);
  return names;
}

Shape Network::output_shape() const {
  const auto [slot, output] = outputs().front();
  return slot == 0 ? input_samples_.at(output).batched(output_shape(0).batch()) : output_shape(slot - 1);
}

std::string Network::final_type() const {
  const size_t slot = outputs().front().slot;
  if (slot == 0) return {};
  const auto* block = dynamic_cast<const Network*>(&layer(slot - 1));
  return block != nullptr && block->type() == "network" ? block->final_type() : layer(slot - 1).type();
}

void Network::skip_final(const std::string& type) {
  for (const auto& [slot, output] : outputs()) {
    if (slot == 0 || nodes_[slot - 1].last_reader > 0) continue;
    Node& node = nodes_[slot - 1];
    node.skipped = !type.empty() && node.layer->type() == type;
    auto* block = dynamic_cast<Network*>(node.layer.get());
    if (block != nullptr && block->type() == "network") block->skip_final(type);
  }
}

bool Network::splits_at(size_t position) const {
  const auto reads_late = [&](const Source& source) {
    return source.slot > position || (source.slot == position && source.output == 0);
  };
  return std::ranges::all_of(outputs(), reads_late) &&
         std::ranges::all_of(std::span(nodes_).subspan(position),
                             [&](const Node& node) { return std::ranges::all_of(node.sources, reads_late); });
}

bool Network::is_skipped(const Node& node) const {
  const auto position = static_cast<size_t>(&node - nodes_.data());
  return node.skipped || (position >= skipped_.first && position < skipped_.second);
}

void Network::set_input_samples(Shapes samples) {
  sample_shape_ = joined_sample(samples);
  input_samples_ = std::move(samples);
}

Network::Source Network::source_of(const std::string& name) const {
  if (const auto found = named_.find(name); found != named_.end()) return found->second;
  std::vector<std::string> names = input_names_;
  for (const Node& node : nodes_) names.push_back(node.wiring.name);
  fail("no earlier layer is named \"{}\". {}", name, suggest(name, names));
}

Layer& Network::operator[](const std::string& name) const {
  const size_t slot = source_of(name).slot;
  if (slot == 0) fail("\"{}\" is an input, and no layer", name);
  return layer(slot - 1);
}

const Shape& Network::sample_shape() const {
  if (!has_sample_shape()) fail("the network has no input shape before build()");
  return sample_shape_;
}

Setting Network::settings() const {
  Setting::List tables;
  for (const Node& node : nodes_) {
    if (node.repeated) {
      fail("{} is used twice, which a model file cannot say. Save weights_of() the network instead.",
           node.layer->title());
    }
    const auto* block = dynamic_cast<const Network*>(node.layer.get());
    if (block != nullptr && (block->input_names_.size() > 1 || !block->outputs_.empty())) {
      fail("{} has further inputs or chosen outputs, which a model file can say only of the whole model",
           block->title());
    }
    Setting table;
    table.set("name", encode(node.wiring.name));
    table.set("type", encode(node.layer->type()));
    if (!node.wiring.inputs.empty()) table.set("inputs", encode(node.wiring.inputs));
    table.merge(node.layer->settings());
    tables.push_back(std::move(table));
  }
  Setting all(Setting::Table{{"layers", Setting(std::move(tables))}});
  Setting::List inputs;
  for (size_t i = 1; i < input_samples_.size(); ++i) {
    InputOptions input{input_names_[i], {input_samples_[i].begin(), input_samples_[i].end()}};
    inputs.push_back(Schema::of(input).write());
  }
  if (!inputs.empty()) all.set("more_inputs", Setting(std::move(inputs)));
  if (!outputs_.empty()) all.set("outputs", encode(output_names()));
  if (loss_weights_ != std::vector{1.0}) all.set("loss_weights", encode(loss_weights_));
  return all;
}

std::vector<Layer*> Network::children() const {
  std::vector<Layer*> layers;
  for (const Node& node : nodes_) {
    if (!node.repeated) layers.push_back(node.layer.get());
  }
  return layers;
}

template <class Call>
Tensors Network::flow(const Tensors& inputs, Call call) {
  const size_t count = input_names_.size();
  if (inputs.size() == 1 && input_samples_.size() > 1) return flow(split_inputs(inputs.front(), input_samples_), call);
  if (inputs.size() != count) fail("takes {} input{}, got {}", count, count == 1 ? "" : "s", inputs.size());
  const std::vector<Source> ends = outputs();
  std::vector<Tensors> slots{inputs};
  const auto read = [&](const std::vector<Source>& sources) {
    Tensors tensors;
    for (const Source& source : sources) tensors.push_back(slots[source.slot][source.output]);
    return tensors;
  };
  for (Node& node : nodes_) {
    const Tensors operands = read(node.sources);
    for (const auto& [slot, output] : node.sources) {
      const bool is_spent = slot > 0 && nodes_[slot - 1].last_reader == slots.size() - 1;
      if (is_spent && std::ranges::count(ends, slot, &Source::slot) == 0) slots[slot].clear();
    }
    slots.push_back(call(node, operands));
  }
  return read(ends);
}

void Network::on_build(const Shapes& inputs) {
  if (nodes_.empty()) fail("has no layers");
  if (inputs.size() == input_names_.size()) {
    Shapes samples(inputs.size());
    std::ranges::transform(inputs, samples.begin(), &Shape::sample);
    set_input_samples(std::move(samples));
  }
  Graph graph;
  Recorder recorder(graph, device());  // splitting a joined input is an operation
  Tensors placeholders;
  for (const Shape& shape : inputs) placeholders.push_back(recorder.tensor_of(graph.add_value(shape)));
  uint64_t position = 0;
  flow(placeholders, [&](Node& node, const Tensors& symbols) {
    Tensors outputs = node.layer->build_all(symbols, device(), random::derive(seed(), position++), node.outputs_wanted);
    node.output_shape = outputs.front().shape();
    return outputs;
  });
}

Tensors Network::flow_forward(const Tensors& inputs, Mode mode) {
  return flow(inputs, [&](Node& node, const Tensors& operands) {
    return is_skipped(node) ? Tensors(node.outputs_wanted, operands.front())
                            : node.layer->forward_all(operands, mode, node.outputs_wanted);
  });
}

Tensors Network::flow_back(const Tensors& output_grads, const Frame& frame) {
  std::vector<Tensors> grads(nodes_.size() + 1);
  const auto add = [&](const std::vector<Source>& sources, const Tensors& terms) {
    for (size_t i = 0; i < terms.size(); ++i) {
      if (!terms[i]) continue;
      Tensors& totals = grads[sources[i].slot];
      totals.resize(std::max(totals.size(), sources[i].output + 1));
      Tensor& total = totals[sources[i].output];
      total = total ? ops::map(total + terms[i]) : terms[i];
    }
  };
  add(outputs(), output_grads);
  for (size_t position = nodes_.size(); position-- > 0;) {
    const Node& node = nodes_[position];
    if (is_skipped(node)) {
      if (!grads[position + 1].empty()) add(node.sources, {grads[position + 1].front()});
    } else if (grads[position + 1].empty()) {
      node.layer->discard_frame();
    } else {
      add(node.sources, node.layer->backward_from(std::exchange(grads[position + 1], {})));
    }
  }
  grads.front().resize(input_names_.size());
  if (frame.input_shapes().size() == input_names_.size()) return grads.front();
  return {join_gradients(grads.front(), input_samples_, frame.input_shapes().front(), device())};
}

Tensor Network::on_forward(const Tensor& x, Frame& frame) { return flow_forward({x}, frame.mode()).front(); }

Tensors Network::on_forward_all(const Tensors& inputs, Frame& frame) {
  return has_one_way(frame) ? Layer::on_forward_all(inputs, frame) : flow_forward(inputs, frame.mode());
}

Tensor Network::on_backward(const Tensor& grad, const Frame& frame) { return flow_back({grad}, frame).front(); }

Tensors Network::on_backward_all(const Tensor& grad, const Frame& frame) {
  return has_one_way(frame) ? Tensors{on_backward(grad, frame)} : flow_back(frame.output_grads(), frame);
}

}  // namespace tarn
