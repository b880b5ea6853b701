// A model as an ONNX graph.

#include <algorithm>
#include <set>

#include "config/files.hpp"
#include "formats/model_table.hpp"
#include "formats/onnx/formulas.hpp"
#include "graph/recorder.hpp"
#include "layers/built_in.hpp"
#include "layers/weight_limit.hpp"
#include "tarn/onnx.hpp"
#include "tarn/pooling_layers.hpp"
#include "tensor/fail.hpp"

namespace tarn {
namespace onnx {
namespace {

/// Old enough for deployed runtimes, and new enough for HardSwish and LayerNormalization.
constexpr int64_t kOpset = 17;

/// What is written for a model: a network, layer by layer, or else the model's operations.
class Exported {
 public:
  explicit Exported(Layer& given) : model(given) {
    const auto is_batched_leaf = [](const Layer& layer) {
      return layer.children().empty() && typeid(layer) != typeid(TensorLayer) &&
             typeid(layer) != typeid(OperationLayer);
    };
    if (is_plain_network(model, is_batched_leaf)) {
      network = &dynamic_cast<Network&>(model);
      return;
    }
    // A flat copy has the blocks' layers, which become whole operators. It serves if each has a batch as its axis 0.
    ModelTable flat =
        describe_model(model, [](const Layer& layer) { return is_built_in(layer) && layer.children().empty(); });
    copy_ = network_of(flat);
    build_for_batch(*copy_, model.input_samples(), kTracedBatches[0], model.device());
    for (size_t i = 0; i < copy_->size(); ++i) {
      if (copy_->output_shape(i).batch() != kTracedBatches[0] || copy_->layer(i).type() == TensorLayer::kType) return;
    }
    load_weights(*copy_, weights_of(model), "the model");
    network = copy_.get();
  }

  Layer& model;
  Network* network = nullptr;

 private:
  std::unique_ptr<Network> copy_;
};

/// The nodes of a model on inputs of given sizes.
class Exporter {
 public:
  Exporter(const Exported& source, const std::vector<Edge>& inputs, bool for_any_size) : for_any_size_(for_any_size) {
    if (source.network != nullptr) {
      outputs = write_network(*source.network, "", inputs);
      return;
    }
    Writer writer("model", for_any_size);
    outputs = write_recorded(writer, source.model, inputs, name_parameters(source.model, ""));
    append(writer);
  }

  std::vector<Node> nodes;
  std::vector<Edge> outputs;
  std::map<const Parameter*, std::string> initializers;

 private:
  /// Appends the nodes of a network whose layers' names get `prefix`, and returns its outputs.
  std::vector<Edge> write_network(Network& network, const std::string& prefix, const std::vector<Edge>& given) {
    std::map<std::string, Edge> edges;
    for (size_t i = 0; i < given.size(); ++i) edges[network.input_names()[i]] = given[i];
    std::map<std::string, Edge> first_inputs;
    Edge last = given.front();
    for (size_t i = 0; i < network.size(); ++i) {
      const Wiring& wiring = network.wiring(i);
      std::vector<Edge> inputs;
      inputs.reserve(wiring.inputs.size());
      for (const std::string& name : wiring.inputs) inputs.push_back(edges.at(name));
      if (inputs.empty()) inputs.push_back(last);
      first_inputs[wiring.name] = inputs.front();
      Layer& layer = network.layer(i);
      if (auto* block = dynamic_cast<Network*>(&layer)) {
        last = write_network(*block, prefix + wiring.name + ".", inputs).front();
      } else if (const auto* unpool = dynamic_cast<const MaxUnpool*>(&layer)) {
        const std::string& pool = unpool->options().pool;
        last = write_unpool(layer, prefix + wiring.name, inputs.front(), network[pool], first_inputs.at(pool));
      } else {
        last = write_use(layer, prefix + wiring.name, inputs);
      }
      edges[wiring.name] = last;
    }
    std::vector<Edge> results;
    for (const std::string& name : network.output_layers()) results.push_back(edges.at(name));
    return results;
  }

  /// A shared layer keeps the initializers of its first use.
  Initializers name_parameters(Layer& layer, const std::string& prefix) {
    Initializers names;
    for (const auto& [key, parameter] : layer.parameters()) {
      if (is_floating(parameter->value.dtype()))
        names[key] = initializers.emplace(parameter, prefix + key).first->second;
    }
    return names;
  }

  Edge write_use(Layer& layer, const std::string& wanted_name, const std::vector<Edge>& inputs) {
    // The network's own record of shapes will not do: a shared block may run at several sizes.
    Tensors symbols;
    for (const Edge& input : inputs) symbols.push_back(placeholder(input.sample.batched(1)));
    const Shape sample = layer.build_all(symbols, layer.device()).front().shape().sample();
    const std::string name = unique(wanted_name);
    Writer writer(name, for_any_size_);
    try {
      write_layer(writer, layer, inputs, name_parameters(layer, name + "."));
    } catch (const Error& error) {
      fail("{}: {}", layer.title(), error.what());
    }
    return {append(writer), sample};
  }

  Edge write_unpool(const Layer& layer, const std::string& name, const Edge& values, const Layer& pool,
                    const Edge& pooled) {
    if (pool.type() != MaxPool::kType) fail("{} has no ONNX form: its pool is no max_pool", layer.title());
    Writer writer(unique(name), for_any_size_);
    write_pooling(writer, {MaxUnpool::kType, pool.settings(), pooled.name, pooled.sample, values.name});
    return {append(writer), pooled.sample};
  }

  std::string append(Writer& writer) {
    std::ranges::move(writer.nodes(), std::back_inserter(nodes));
    return nodes.back().outputs.front();
  }

  /// The layer "b" of the block "a" may meet a layer named "a.b".
  std::string unique(std::string name) {
    while (!names_.insert(name).second) name += '_';
    return name;
  }

  bool for_any_size_;
  std::set<std::string> names_{"tarn/normalize"};
};

/// If other sizes along a spatial axis give the same nodes, marks the sizes that follow it as open.
bool open_axis(const Exported& source, const std::vector<Edge>& inputs, const Exporter& graph, int axis, Model& model) {
  const int64_t size = inputs.front().sample[axis];
  std::vector<Endpoint> ends = model.inputs;
  ends.insert(ends.end(), model.outputs.begin(), model.outputs.end());
  // After doubling, the steps leave other remainders for the strides of layers at any depth.
  for (const int64_t more : Ints{size, 1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96}) {
    std::vector<Edge> edges = inputs;
    std::optional<Exporter> other;
    try {
      for (auto& [name, sample] : edges) {
        if (sample.rank() > axis && sample[axis] == size) sample = sample.with(axis, size + more);
      }
      other.emplace(source, edges, true);
    } catch (const Error&) {
      if (more == size) return false;
      continue;  // a U-Net, for one, takes only some sizes
    }
    if (other->nodes != graph.nodes) return false;
    edges.insert(edges.end(), other->outputs.begin(), other->outputs.end());
    for (size_t i = 0; i < ends.size(); ++i) {
      for (int at = -1; int64_t & entry : *ends[i].sizes) {
        if (at >= 0 && entry != edges[i].sample[at]) entry = Endpoint::kOpen;
        ++at;
      }
    }
  }
  model.inputs.assign(ends.begin(), ends.begin() + std::ssize(inputs));
  model.outputs.assign(ends.begin() + std::ssize(inputs), ends.end());
  return true;
}

Endpoint endpoint(const std::string& name, const Shape& sample) { return {name, sizes_of(Endpoint::kOpen, sample)}; }

/// Gives the model its nodes, weights and outputs. Returns whether any spatial size is open.
bool write_graph(const Exported& source, const std::vector<Edge>& inputs, Model& model) {
  Exporter graph(source, inputs, true);
  for (size_t i = 0; i < graph.outputs.size(); ++i) {
    model.outputs.push_back(
        endpoint(i == 0 ? "output" : "output." + source.model.output_names()[i], graph.outputs[i].sample));
  }
  bool is_open = false;
  for (int axis = 1; axis < inputs.front().sample.rank(); ++axis)
    is_open |= open_axis(source, inputs, graph, axis, model);
  if (!is_open) graph = Exporter(source, inputs, false);
  std::ranges::move(graph.nodes, std::back_inserter(model.nodes));
  if (model.outputs.size() == 1 && model.nodes.back().outputs.front() == graph.outputs.front().name) {
    model.nodes.back().outputs.front() = "output";
  } else {
    for (size_t i = 0; const Endpoint& output : model.outputs) {
      model.nodes.push_back({"Identity", {}, {graph.outputs[i++].name}, {output.name}, {}, {}});
    }
  }
  for (const auto& [parameter, name] : graph.initializers)
    model.initializers[name] = parameter->value.read(DType::Float32);
  return is_open;
}

}  // namespace

Model model_of(Layer& model, const ModelInfo& info, bool normalizes) {
  require_library();
  if (!model.is_built()) fail("call build() before exporting a model");
  Model file;
  file.opset = kOpset;
  file.producer = kProducer;
  Metadata metadata{info, normalizes};
  std::vector<Edge> inputs;
  for (const std::string& name : model.input_names()) {
    if (name == "output") fail("an input cannot be named \"output\" in an ONNX file");
    const Shape& sample = model.input_samples()[inputs.size()];
    inputs.push_back({name, sample});
    file.inputs.push_back(endpoint(name, sample));
    metadata.samples.push_back(sizes_of(sample));
  }
  if (normalizes) {
    if (inputs.size() > 1) fail("a graph with several inputs cannot normalise them itself");
    file.nodes = normalization_nodes(inputs.front().name, inputs.front().sample, info.normalization);
    inputs.front().name = file.nodes.back().outputs.front();
  }
  if (!write_graph(Exported(model), inputs, file)) metadata.samples.clear();
  write_metadata(metadata, file);
  return file;
}

}  // namespace onnx

std::vector<std::byte> to_onnx(Layer& model, const ModelInfo& info, const OnnxExportOptions& options) {
  return onnx::serialize(onnx::model_of(model, info, options.normalize));
}

void export_onnx(Layer& model, const ModelInfo& info, const std::filesystem::path& path,
                 const OnnxExportOptions& options) {
  write_atomically(path, {to_onnx(model, info, options)});
}

}  // namespace tarn
