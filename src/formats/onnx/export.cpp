// A network as an ONNX graph. A layer with a rule here gets the operators that runtimes and the import recognise. Any
// other is written from its operations.

#include <algorithm>
#include <cmath>
#include <numbers>
#include <set>

#include "config/files.hpp"
#include "formats/onnx/export_recorded.hpp"
#include "formats/onnx/metadata.hpp"
#include "graph/recorder.hpp"
#include "tarn/onnx.hpp"
#include "tarn/pooling_layers.hpp"
#include "tensor/fail.hpp"
#include "tensor/numbers.hpp"

namespace tarn {
namespace onnx {
namespace {

/// Old enough for deployed runtimes, and new enough for HardSwish and for Softmax along one axis.
constexpr int64_t kOpset = 17;

/// One use of a layer.
struct Site {
  Writer& out;
  Layer& layer;
  Setting options;
  std::vector<Edge> inputs;
  /// The initializer of each parameter.
  std::map<std::string, std::string> parameters;

  const std::string& x() const { return inputs.front().name; }
  const Shape& sample() const { return inputs.front().sample; }
  template <class T = double>
  T option(const char* key) const {
    T value{};
    decode(options[key], value);
    return value;
  }
  float number(const char* key) const { return static_cast<float>(option(key)); }
  /// The input, then those of the named parameters that the layer has.
  std::vector<std::string> with(std::initializer_list<const char*> names) const {
    std::vector<std::string> all{x()};
    for (const char* name : names) {
      if (parameters.contains(name)) all.push_back(parameters.at(name));
    }
    return all;
  }
};

void write_operations(const Site& site) { write_recorded(site.out, site.layer, site.inputs, site.parameters); }

void write_linear(const Site& site) { site.out.add("Gemm", site.with({"weight", "bias"}), {{"transB", int64_t{1}}}); }

void write_batch_norm(const Site& site) {
  if (!site.parameters.contains("weight")) return write_operations(site);
  site.out.add("BatchNormalization", site.with({"weight", "bias", "running_mean", "running_var"}),
               {{"epsilon", site.number("eps")}, {"momentum", static_cast<float>(1 - site.option("momentum"))}});
}

void write_group_norm(const Site& site) {
  Writer& out = site.out;
  const auto groups = site.option<int64_t>("num_groups");
  const auto per_group = [&](float value) { return out.along(0, 1, std::vector(to_size(groups), value)); };
  std::string y = out.add("InstanceNormalization", {out.reshape(site.x(), {0, groups, -1}), per_group(1), per_group(0)},
                          {{"epsilon", site.number("eps")}});
  y = out.reshape_samples(y, site.sample());
  if (site.parameters.empty()) return;
  Ints channels(to_size(site.sample().rank()), 1);
  channels.front() = -1;
  y = out.add("Mul", {y, out.reshape(site.parameters.at("weight"), channels)});
  out.add("Add", {y, out.reshape(site.parameters.at("bias"), channels)});
}

void write_lrn(const Site& site) {
  Writer& out = site.out;
  const auto size = site.option<int64_t>("size");
  // ONNX's LRN centres an even window differently, and ONNX Runtime takes only images and positive constants.
  if (size % 2 == 1 && site.sample().rank() == 3 && site.number("alpha") > 0 && site.number("beta") > 0) {
    out.add(
        "LRN", {site.x()},
        {{"size", size}, {"alpha", site.number("alpha")}, {"beta", site.number("beta")}, {"bias", site.number("k")}});
    return;
  }
  std::string y = out.reshape(out.add("Mul", {site.x(), site.x()}), {0, 1, site.sample()[0], -1});
  y = out.add("Pad", {y, out.list({0, 0, size / 2, 0, 0, 0, (size - 1) / 2, 0})});
  y = out.reshape_samples(out.add("AveragePool", {y}, {{"kernel_shape", Ints{size, 1}}}), site.sample());
  y = out.add("Mul", {y, out.number(site.option("alpha"))});
  y = out.add("Add", {y, out.number(site.option("k"))});
  out.add("Div", {site.x(), out.add("Pow", {y, out.number(site.option("beta"))})});
}

void write_upsample(const Site& site) {
  const auto options = read_options<UpsampleOptions>(site.options, Upsample::kType);
  const std::vector<double>& factors = options.scale_factor.values;
  if (factors.empty() || options.align_corners ||
      std::ranges::any_of(factors, [](double by) { return by != std::floor(by); })) {
    return write_operations(site);
  }
  std::vector<float> scales{1, 1};
  for (int axis = 1; axis < site.sample().rank(); ++axis) {
    scales.push_back(static_cast<float>(factors[factors.size() == 1 ? 0 : to_size(axis - 1)]));
  }
  using namespace std::string_literals;
  site.out.add("Resize", {site.x(), "", site.out.along(0, 1, scales)},
               site.option<std::string>("mode") == "nearest"
                   ? Attributes{{"coordinate_transformation_mode", "asymmetric"s}, {"nearest_mode", "floor"s}}
                   : Attributes{{"mode", "linear"s}});
}

void write_gelu(const Site& site) {
  Writer& out = site.out;
  const std::string erf = out.add("Erf", {out.add("Div", {site.x(), out.number(std::numbers::sqrt2)})});
  const std::string doubled = out.add("Mul", {site.x(), out.add("Add", {erf, out.number(1)})});
  out.add("Mul", {doubled, out.number(0.5)});
}

void write_hardtanh(const Site& site) {
  site.out.add("Clip", {site.x(), site.out.number(site.option("min_val")), site.out.number(site.option("max_val"))});
}

void write_dropout(const Site& site) {
  // ONNX wants a ratio below 1, though inference ignores it.
  site.out.add("Dropout", {site.x(), site.out.number(std::min(site.number("p"), std::nextafter(1.F, 0.F)))});
}

void write_concat(const Site& site) {
  std::vector<std::string> names;
  for (const Edge& input : site.inputs) names.push_back(input.name);
  site.out.add("Concat", names, {{"axis", int64_t{1}}});
}

using Rule = std::function<void(const Site&)>;

Rule one_node(const char* op, const Attributes& attributes = {}) {
  return [=](const Site& site) { site.out.add(op, {site.x()}, attributes); };
}

Rule chain_of(const char* op) {
  return [=](const Site& site) {
    std::string total = site.x();
    for (const Edge& input : std::span(site.inputs).subspan(1)) total = site.out.add(op, {total, input.name});
  };
}

Rule pooling(const char* type) {
  return [=](const Site& site) { write_pooling(site.out, {type, site.options, site.x(), site.sample()}); };
}

Rule rule_for(const Layer& layer) {
  static const std::map<std::string, Rule> rules{
      {"linear", write_linear},
      {"batch_norm", write_batch_norm},
      {"group_norm", write_group_norm},
      {"lrn", write_lrn},
      {"upsample", write_upsample},
      {"max_pool", pooling("max_pool")},
      {"avg_pool", pooling("avg_pool")},
      {"lp_pool", pooling("lp_pool")},
      {"stochastic_pool", pooling("stochastic_pool")},
      {"relu", one_node("Relu")},
      {"leaky_relu",
       [](const Site& at) {
         at.out.add("LeakyRelu", {at.x()}, {{"alpha", at.number("negative_slope")}});
       }},
      {"sigmoid", one_node("Sigmoid")},
      {"tanh", one_node("Tanh")},
      {"gelu", write_gelu},
      {"silu",
       [](const Site& at) {
         at.out.add("Mul", {at.x(), at.out.add("Sigmoid", {at.x()})});
       }},
      {"relu6",
       [](const Site& at) {
         at.out.add("Clip", {at.x(), at.out.number(0), at.out.number(6)});
       }},
      {"hardtanh", write_hardtanh},
      {"hardswish", one_node("HardSwish")},
      {"hardsigmoid", one_node("HardSigmoid", {{"alpha", 1.F / 6}})},
      {"softmax", one_node("Softmax", {{"axis", int64_t{1}}})},
      {"log_softmax", one_node("LogSoftmax", {{"axis", int64_t{1}}})},
      {"dropout", write_dropout},
      {"identity", one_node("Identity")},
      {"flatten", one_node("Flatten")},
      {"reshape", [](const Site& at) { at.out.reshape_samples(at.x(), Shape(at.option<Ints>("shape"))); }},
      {"add", chain_of("Add")},
      {"mul", chain_of("Mul")},
      {"concat", write_concat},
  };
  const auto rule = rules.find(layer.type());
  return rule == rules.end() ? write_operations : rule->second;
}

class Exporter {
 public:
  explicit Exporter(Model& model) : model_(model) {}

  /// Appends the nodes of a network whose layers' names get `prefix`, and returns its output.
  Edge write_network(Network& network, const std::string& prefix, const Edge& input) {
    if (network.has_named_ends()) fail("a network with further inputs or chosen outputs cannot be exported");
    std::map<std::string, Edge> outputs{{"input", input}};
    std::map<std::string, Edge> first_inputs;
    Edge last = input;
    for (size_t i = 0; i < network.size(); ++i) {
      const Wiring& wiring = network.wiring(i);
      std::vector<Edge> inputs;
      for (const std::string& name : wiring.inputs) inputs.push_back(outputs.at(name));
      if (inputs.empty()) inputs.push_back(last);
      first_inputs[wiring.name] = inputs.front();
      Layer& layer = network.layer(i);
      if (auto* block = dynamic_cast<Network*>(&layer)) {
        last = write_network(*block, prefix + wiring.name + ".", inputs.front());
      } else if (const auto* unpool = dynamic_cast<const MaxUnpool*>(&layer)) {
        const std::string& pool = unpool->options().pool;
        last = write_unpool(layer, prefix + wiring.name, inputs.front(), network[pool], first_inputs.at(pool));
      } else {
        last = write_layer(layer, prefix + wiring.name, inputs);
      }
      outputs[wiring.name] = last;
    }
    return last;
  }

 private:
  Edge write_layer(Layer& layer, const std::string& wanted_name, const std::vector<Edge>& inputs) {
    const std::string name = unique(wanted_name);
    Writer writer(name);
    Site site{writer, layer, layer.settings(), inputs, {}};
    for (const auto& [key, parameter] : layer.parameters()) {
      if (!is_floating(parameter->value.dtype())) continue;
      // A shared layer keeps the initializers of its first use.
      const auto [entry, is_new] = initializers_.emplace(parameter, fmt::format("{}.{}", name, key));
      if (is_new) model_.initializers[entry->second] = parameter->value.read().as(DType::Float32);
      site.parameters[key] = entry->second;
    }
    try {
      rule_for(layer)(site);
    } catch (const Error& error) {
      fail("{}: {}", layer.title(), error.what());
    }
    // The network's own record of shapes will not do: a shared block may run at several sizes.
    Tensors symbols;
    for (const Edge& input : inputs) symbols.push_back(placeholder(input.sample.batched(1)));
    return {append(writer), layer.build_all(symbols, layer.device()).front().shape().sample()};
  }

  Edge write_unpool(const Layer& layer, const std::string& name, const Edge& values, const Layer& pool,
                    const Edge& pooled) {
    if (pool.type() != MaxPool::kType) fail("{} has no ONNX form: its pool is no max_pool", layer.title());
    Writer writer(unique(name));
    write_pooling(writer, {MaxUnpool::kType, pool.settings(), pooled.name, pooled.sample, values.name});
    return {append(writer), pooled.sample};
  }

  std::string append(Writer& writer) {
    std::ranges::move(writer.nodes(), std::back_inserter(model_.nodes));
    return model_.nodes.back().outputs.front();
  }

  /// The layer "b" of the block "a" may meet a layer named "a.b".
  std::string unique(std::string name) {
    while (!names_.insert(name).second) name += '_';
    return name;
  }

  Model& model_;
  std::set<std::string> names_{"tarn/normalize"};
  std::map<const Parameter*, std::string> initializers_;
};

Endpoint endpoint(const std::string& name, const Shape& sample) { return {name, sizes_of(Endpoint::kOpen, sample)}; }

}  // namespace
}  // namespace onnx

std::vector<std::byte> to_onnx(Network& network, const ModelInfo& info, const OnnxExportOptions& options) {
  if (!network.is_built()) fail("call build() before exporting a model");
  onnx::Model model;
  model.opset = onnx::kOpset;
  model.producer = onnx::kProducer;
  onnx::write_metadata({info, options.normalize}, model);
  onnx::Edge input{"input", network.sample_shape()};
  model.inputs = {onnx::endpoint(input.name, input.sample)};
  if (options.normalize) {
    model.nodes = onnx::normalization_nodes(input.name, input.sample, info.normalization);
    input.name = model.nodes.back().outputs.front();
  }
  model.outputs = {onnx::endpoint("output", onnx::Exporter(model).write_network(network, "", input).sample)};
  model.nodes.back().outputs.front() = "output";
  return onnx::serialize(model);
}

void export_onnx(Network& network, const ModelInfo& info, const std::filesystem::path& path,
                 const OnnxExportOptions& options) {
  write_atomically(path, {to_onnx(network, info, options)});
}

}  // namespace tarn
