#include "formats/tracing/trace.hpp"

#include <algorithm>
#include <utility>

#include "layers/layer_call.hpp"
#include "tarn/network.hpp"
#include "tarn/pooling_layers.hpp"
#include "tensor/fail.hpp"

namespace tarn::tracing {
namespace {

Setting typed_table(const std::string& type, const Setting& options) {
  Setting table(Setting::Table{{"type", encode(type)}});
  if (options) table.merge(options);
  return table;
}

TracedLayer tensor_layer(const std::string& name, const Shape& shape, bool learned) {
  TensorLayerOptions options{{shape.begin(), shape.end()}, learned};
  return {name, typed_table(TensorLayer::kType, Schema::of(options).write()), {"input"}};
}

int64_t count_collapsed(const Operation& operation) {
  const auto is_collapsed = [](const WindowAxis& axis) { return axis.input > 1 && axis.output == 1; };
  if (const auto* conv = std::get_if<op::Conv>(&operation))
    return std::ranges::count_if(conv->window.axes, is_collapsed);
  const auto* pool = std::get_if<op::Pool>(&operation);
  return pool != nullptr ? std::ranges::count_if(pool->window.axes, is_collapsed) : 0;
}

/// Follows one inference of a model.
class Follower {
 public:
  Follower(Layer& model, const std::set<const Layer*>& whole) : model_(model), whole_(whole) {
    find_paths(model, "");
    for (const auto& [layer, path] : paths_) trace.taken.insert(path);
    for (const NamedParameter& named : model.parameters()) {
      trace.parameters.emplace(named.parameter, named);
      trace.taken.insert(named.name);
    }
  }

  void run(const Shapes& inputs) {
    Graph graph;
    Recorder recorder(graph, model_.device());
    recorder.on_append = [&](const Operation& operation, const Tensors& from, const Tensors& to) {
      trace.collapsed_axes += count_collapsed(operation);
      if (!is_inside_whole_) translate(operation, from, to, trace);
    };
    Tensors symbols;
    for (const std::string& name : model_.input_names()) {
      const Shape& shape = inputs.at(symbols.size());
      trace.taken.insert(name);
      trace.give(symbols.emplace_back(recorder.symbol_like(placeholder(shape))),
                 shape.rank() == 1 ? trace.add({.op = "reshape", .sizes = {shape[0]}}, {name}, true) : name);
    }
    const LayerCall::Listener listener = [&](Layer& layer, const Tensors& from, const std::function<Tensors()>& call) {
      if (is_inside_whole_ || &layer == &model_) return call();
      called.insert(&layer);
      return whole_.contains(&layer) ? keep_whole(layer, from, call, recorder) : go_through(layer, call, recorder);
    };
    const ScopedValue listening(LayerCall::listener, &listener);
    const Tensors results = model_.forward_all(symbols, Mode::Inference);
    for (const Tensor& result : std::span(results).first(model_.output_names().size())) {
      trace.outputs.push_back(trace.name_of(result));
      trace.output_shapes.push_back(result.shape());
    }
  }

  /// Leaves the layers that the outputs need, and before them one for each parameter that those lack.
  void settle_layers() {
    std::set<std::string> needed(trace.outputs.begin(), trace.outputs.end());
    std::vector<TracedLayer> kept;
    for (auto layer = trace.layers.rbegin(); layer != trace.layers.rend(); ++layer) {
      if (!needed.contains(layer->name)) continue;
      needed.insert(layer->inputs.begin(), layer->inputs.end());
      for (const char* key : {"same_as", "pool"}) {
        if (const auto* name = layer->table[key].get_if<std::string>()) needed.insert(*name);
      }
      kept.push_back(std::move(*layer));
    }
    std::erase_if(trace.constants, [&](const auto& constant) { return !needed.contains(constant.first); });

    std::set<const Parameter*> held;
    for (Layer* layer : model_.descendants()) {
      const auto own = std::ranges::find(kept, paths_.at(layer), &TracedLayer::name);
      if (own == kept.end() || own->table["type"].str() != encode(layer->type()).str()) continue;
      for (const NamedParameter& named : layer->parameters()) held.insert(named.parameter);
    }
    trace.layers.clear();
    for (const NamedParameter& named : model_.parameters()) {
      const bool is_saved = named.parameter->role != Parameter::Role::Counter;
      if (is_saved && !held.contains(named.parameter) && !needed.contains(named.name)) trace.add_parameter(named);
    }
    trace.layers.insert(trace.layers.end(), kept.rbegin(), kept.rend());
  }

  Trace trace;
  /// The layers that have been called from outside those that stay whole.
  std::set<const Layer*> called;

 private:
  void find_paths(const Layer& layer, const std::string& prefix) {
    for (const Layer* child : layer.children()) {
      if (paths_.emplace(child, prefix + child->name()).second) find_paths(*child, prefix + child->name() + ".");
    }
  }

  Tensors keep_whole(Layer& layer, const Tensors& inputs, const std::function<Tensors()>& call, Recorder& recorder) {
    std::vector<std::string> names;
    for (const Tensor& input : inputs) names.push_back(trace.name_of(input));
    Setting options = layer.settings();
    if (dynamic_cast<MaxUnpool*>(&layer) != nullptr) {
      options.set("pool", encode(names.back()));
      names.pop_back();
    }
    const std::string& path = paths_.at(&layer);
    if (trace.find(path) == nullptr) {
      trace.layers.push_back({path, typed_table(layer.type(), options), names});
    } else if (layer.parameters().empty()) {
      trace.add(layer.type().c_str(), names, options);
    } else {
      trace.add("again", names);
      trace.layers.back().table = Setting(Setting::Table{{"same_as", encode(path)}});
    }
    is_inside_whole_ = true;
    Tensors results = call();
    is_inside_whole_ = false;
    // A layer may give back its very input, as dropout does in inference.
    for (Tensor& result : results) {
      const bool has_name = result && (&result == results.data() || result.window() != nullptr);
      if (has_name) trace.give(result = recorder.symbol_like(result), trace.layers.back().name);
    }
    return results;
  }

  /// An identity keeps the layer's name in the file, for those who probe it.
  Tensors go_through(Layer& layer, const std::function<Tensors()>& call, Recorder& recorder) {
    const std::string& path = paths_.at(&layer);
    const std::string outer = std::exchange(trace.scope, path + ".");
    Tensors results = call();
    trace.scope = outer;
    if (trace.find(path) != nullptr) return results;
    const std::string source = trace.name_of(results.front());
    trace.layers.push_back({path, typed_table(Identity::kType, {}), {source}});
    trace.give(results.front() = recorder.symbol_like(results.front()), path);
    return results;
  }

  Layer& model_;
  const std::set<const Layer*>& whole_;
  std::map<const Layer*, std::string> paths_;
  bool is_inside_whole_ = false;
};

}  // namespace

std::string Trace::add(const char* type, std::vector<std::string> inputs, const Setting& options) {
  std::string name;
  for (int number = 1; name.empty() || !taken.insert(name).second; ++number)
    name = fmt::format("{}{}{}", scope, type, number);
  layers.push_back({name, typed_table(type, options), std::move(inputs)});
  return name;
}

std::string Trace::add(OperationLayerOptions operation, std::vector<std::string> inputs, bool has_shape) {
  add(operation.op.c_str(), std::move(inputs));
  layers.back().table = typed_table(OperationLayer::kType, {});
  layers.back().operation = std::move(operation);
  layers.back().has_shape = has_shape;
  return layers.back().name;
}

const TracedLayer* Trace::find(const std::string& name) const {
  const auto found = std::ranges::find(layers, name, &TracedLayer::name);
  return found == layers.end() ? nullptr : &*found;
}

std::string Trace::name_of(const Tensor& tensor) {
  if (tensor.mark() == Tape::kDetached) return add({.op = "detach"}, {name_of(tensor.marked(0))});
  const auto known = std::ranges::find_if(named_, [&](const auto& entry) { return entry.first.is(tensor); });
  if (known != named_.end()) return known->second;
  if (tensor.is_symbolic()) fail("it uses a tensor from inside a layer, or from an earlier call");
  const auto own = parameters.find(tensor.storage().parameter);
  if (own != parameters.end() && own->first->value.is(tensor)) {
    loose_parameters.insert(own->first);
    add_parameter(own->second);
  } else {
    const std::string name = fmt::format("{}{}", kConstantPrefix, constants.size() + 1);
    constants[name] = tensor.read(DType::Float32);
    layers.push_back(tensor_layer(name, tensor.shape(), false));
  }
  give(tensor, layers.back().name);
  return layers.back().name;
}

void Trace::give(const Tensor& tensor, std::string name) { named_.emplace_back(tensor, std::move(name)); }

std::optional<std::string> Trace::first_with(const Shape& like, int axis) {
  for (const auto& [tensor, name] : named_) {
    if (tensor.is_symbolic() && tensor.shape().rank() == like.rank() && tensor.shape()[axis] == like[axis]) return name;
  }
  return std::nullopt;
}

void Trace::add_parameter(const NamedParameter& named) {
  const Parameter& parameter = *named.parameter;
  layers.push_back(tensor_layer(named.name, parameter.value.shape(), parameter.role == Parameter::Role::Weight));
}

// A layer cannot stay whole if a part of it is used from outside. That shows only in a trace, which is then made again.
Trace trace_model(Layer& model, const Shapes& inputs, const StaysWhole& stays_whole) {
  const std::vector<Layer*> all = model.descendants();
  std::set<const Layer*> whole;
  for (const Layer* layer : all) {
    const bool is_simple = dynamic_cast<const Network*>(layer) == nullptr && layer->output_names().size() == 1;
    if (is_simple && stays_whole(*layer)) whole.insert(layer);
  }
  for (;;) {
    Follower follower(model, whole);
    follower.run(inputs);
    const auto is_called = [&](const Layer* inner) { return follower.called.contains(inner); };
    const auto is_loose = [&](const NamedParameter& named) {
      return follower.trace.loose_parameters.contains(named.parameter);
    };
    size_t opened = 0;
    for (Layer* layer : all) {
      if (std::ranges::any_of(layer->descendants(), is_called) || std::ranges::any_of(layer->parameters(), is_loose))
        opened += whole.erase(layer);
    }
    if (opened > 0) continue;
    follower.settle_layers();
    return std::move(follower.trace);
  }
}

}  // namespace tarn::tracing
