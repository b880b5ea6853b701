#include "formats/onnx/translation.hpp"

#include <algorithm>

#include "formats/onnx/writer.hpp"

namespace tarn::onnx {
namespace {

/// The import may make this many elements for each that the file holds, and a fixed allowance.
constexpr int64_t kElementsPerStored = 8;
constexpr int64_t kFreeElements = 1 << 23;

/// A name as later values carry it along. A longer one would be copied for each node that follows.
std::string carried(const std::string& name) { return name.substr(0, 256); }

/// Whether the input is an image whose channels move from last to first on its way to the first convolution.
bool has_channels_last(const Model& model, const Endpoint& input) {
  if (!input.sizes || input.sizes->size() < 4 || model.producer == kProducer) return false;
  Ints to_first = axes_from(0, input.sizes->size());
  std::rotate(to_first.begin() + 1, to_first.end() - 1, to_first.end());
  const std::set<std::string> keeps_axes{"Add", "Sub", "Mul", "Div", "Pad", "Cast", "Identity"};
  std::string at = input.name;
  bool is_turned = false;
  for (const Node& node : model.nodes) {
    if (std::ranges::count(node.inputs, at) == 0 || node.outputs.empty() || node.op == "Shape") continue;
    if (node.op == "Transpose" && !is_turned) {
      is_turned = node.attributes == Attributes{{"perm", to_first}};
      if (!is_turned) return false;
    } else if (!keeps_axes.contains(node.op)) {
      return is_turned && node.op == "Conv";
    }
    at = node.outputs.front();
  }
  return false;
}

/// Whether a Range runs over the batch, as where PyTorch spells out `as_strided`. An open batch has no such list.
bool numbers_its_samples(const Model& model) {
  std::set<std::string> batch_sizes;
  return std::ranges::any_of(model.nodes, [&](const Node& node) {
    const auto is_batch = [&](size_t i) { return i < node.inputs.size() && batch_sizes.contains(node.inputs[i]); };
    const bool gives_batch = node.op == "Shape"
                                 ? node.attributes == Attributes{{"end", int64_t{1}}, {"start", int64_t{0}}}
                                 : node.op == "Squeeze" && is_batch(0);
    if (gives_batch) batch_sizes.insert(node.outputs.begin(), node.outputs.end());
    return node.op == "Range" && is_batch(1);
  });
}

Shape sample_of(const Endpoint& input, const Ints& stated, const Ints& given) {
  const auto fits = [](int64_t size, int64_t wanted) { return size == Endpoint::kOpen || size == wanted; };
  if (given.empty() && (!input.sizes || std::ranges::count(stated, Endpoint::kOpen) > 0)) {
    fail("the shape of the input \"{}\" is open. Give one sample's, as in --input 3,224,224.", input.name);
  }
  if (!given.empty() && input.sizes && !std::ranges::equal(stated, given, fits)) {
    fail("the shape {} does not fit the input \"{}\", whose samples are {}", Shape(given).str(), input.name,
         encode(stated).str());
  }
  const Shape sample(given.empty() ? stated : given);
  if (sample.rank() > 4) fail("a sample must have channels and up to 3 more axes, got {}", sample.str());
  return sample;
}

/// The module in a name like "/layer1/layer1.0/conv1/Conv", which PyTorch's TorchScript exporter gives.
std::string module_of(const Node& node) {
  if (!node.name.starts_with('/')) return {};
  std::string path;
  size_t last = 0;  // where the latest part starts in `path`
  for (size_t from = 1, to = 0; (to = node.name.find('/', from)) != std::string::npos; from = to + 1) {
    const std::string part = node.name.substr(from, to - from);
    // The item of a list repeats the list's name.
    if (part.starts_with(path.substr(last) + ".")) {
      path.resize(last);
    } else if (!path.empty()) {
      last = (path += '.').size();
    }
    path += part;
  }
  return path;
}

std::string title_of(const Node& node, size_t index) {
  return fmt::format("node {} ({})", node.name.empty() ? std::to_string(index) : '"' + node.name + '"', node.op);
}

/// Whether a node looks only at the shape or the type of an input.
bool only_inspects(const Node& node, size_t input) {
  return node.op == "Shape" || (node.op == "CastLike" && input == 1);
}

/// Whether a node repeats a constant for each sample of a batch whose size is open.
bool spreads_over_batch(Call& call) {
  const std::string& op = call.node.op;
  if (call.graph.batch != Builder::kOpenBatch || (op != "Expand" && op != "Tile" && op != "ConstantOfShape"))
    return false;
  const auto has_batch = [](int64_t size) { return size > 0 && size % Builder::kOpenBatch == 0; };
  return std::ranges::any_of(call.list(op == "ConstantOfShape" ? 0 : 1, "shape"), has_batch);
}

}  // namespace

const Operators& layer_operators() {
  static const Operators operators = [] {
    Operators all;
    for (const auto part : {elementwise_operators, movement_operators, normalization_operators, product_operators,
                            resizing_operators, window_operators}) {
      all.merge(part());
    }
    return all;
  }();
  return operators;
}

Translation::Translation(Model& source, const std::vector<Ints>& samples) : model(source) {
  if (model.opset < 1) fail("the file names no version of ONNX's operators");
  if (model.inputs.empty() || model.outputs.empty()) fail("a model needs an input and an output");
  budget_ = kFreeElements;
  const Ints first = model.inputs.front().sizes.value_or(Ints());
  if (!first.empty() && first.front() != Endpoint::kOpen) batch = Shape{first.front()}.elements();
  if (batch == kOpenBatch && numbers_its_samples(model)) {
    batch = 1;
    notes.emplace_back(
        "the file numbers the samples of a batch; the model does for each what it does for a batch of one");
  }
  for (size_t i = 0; i < model.inputs.size(); ++i) add_input(model.inputs[i], i < samples.size() ? samples[i] : Ints());
  for (auto& [name, array] : source.initializers) {
    budget_ += kElementsPerStored * array.shape().elements();
    values_[name] = Constant{std::make_shared<Array>(std::move(array)), carried(name)};
  }
  for (const Endpoint& output : model.outputs) ++readers_[output.name];
  count_uses(model.nodes);
}

void Translation::add_input(const Endpoint& input, const Ints& given) {
  if (!input.is_float32) fail("the input \"{}\" must be float32", input.name);
  if (input.sizes && input.sizes->size() < 2) fail("the input \"{}\" needs a batch axis and channels", input.name);
  if (input.sizes && input.sizes->front() != Endpoint::kOpen && input.sizes->front() != batch) {
    fail("the input \"{}\" has another batch size than the first", input.name);
  }
  Ints stated = input.sizes ? Ints(input.sizes->begin() + 1, input.sizes->end()) : Ints();
  const bool turns = has_channels_last(model, input);
  if (turns) std::rotate(stated.begin(), stated.end() - 1, stated.end());
  const size_t slot = add({.type = "input", .shape = sample_of(input, stated, given), .name = input.name}, {}).slot;
  Variable x = samples_of(slot);
  if (turns) {
    std::rotate(x.axes.begin() + 1, x.axes.begin() + 2, x.axes.end());
    notes.push_back(fmt::format("the file takes \"{}\" with its channels last; the model takes them first, as {}",
                                input.name, x.shape.str()));
  }
  values_[input.name] = x;
}

void Translation::count_uses(const std::vector<Node>& nodes) {
  for (const Node& node : nodes) {
    for (size_t i = 0; i < node.inputs.size(); ++i) readers_[node.inputs[i]] += only_inspects(node, i) ? 0 : 1;
    for (const auto& [name, attribute] : node.attributes) {
      if (const auto* array = std::get_if<Array>(&attribute)) budget_ += kElementsPerStored * array->shape().elements();
      if (const auto* branch = std::get_if<Subgraph>(&attribute)) {
        count_uses(branch->nodes);
        for (const std::string& output : branch->outputs) ++readers_[output];
      }
    }
  }
}

size_t Translation::readers(const std::string& name) const { return readers_.contains(name) ? readers_.at(name) : 0; }

bool Translation::skip_prefix(const std::vector<Node>& nodes) {
  if (nodes.size() > model.nodes.size() || !std::equal(nodes.begin(), nodes.end(), model.nodes.begin())) return false;
  if (readers(model.inputs.front().name) != 1) return false;
  first_node_ = nodes.size();
  values_[nodes.back().outputs.front()] = samples_of(0);
  return true;
}

ModelDefinition Translation::run() {
  for (const Node& node : std::span(model.nodes).subspan(first_node_)) visit(node);
  for (const Node* node : visited_) {
    if (refusals_.contains(node)) throw Error(*refusals_.at(node).message);
  }
  std::vector<size_t> outputs;
  for (const Endpoint& output : model.outputs) {
    std::string& name = layers[outputs.emplace_back(output_slot(output.name))].name;
    if (name.empty() && model.outputs.size() > 1) name = output.name;
  }
  return finish(std::move(layers), outputs);
}

size_t Translation::output_slot(const std::string& name) try {
  if (std::holds_alternative<Constant>(value(name))) fail("does not depend on the input");
  Variable y = variable(name);
  // A graph for batches of one may have squeezed that axis away.
  if (batch == 1 && (y.rank() == 0 || y.sizes().front() != 1)) y = y.with_rank(y.rank() + 1);
  y = as_samples(y);
  return layer_of(y).is("input") ? apply(y, "identity").slot : y.slot;
} catch (const Error& error) {
  fail("the output \"{}\": {}", name, error.what());
}

void Translation::visit(const Node& node) {
  const std::string title = title_of(node, first_node_ + visited_.size());
  visited_.push_back(&node);
  if (node.outputs.empty() || node.outputs.front().empty()) fail("{}: has no output", title);
  for (const std::string& input : node.inputs) {
    if (!input.empty() && !values_.contains(input)) fail("{}: no earlier node makes its input \"{}\"", title, input);
  }
  const size_t first_new = layers.size();
  std::vector<Value> results;
  try {
    results = evaluate(node);
  } catch (const Error& error) {
    results = {refusals_[&node] = {std::make_shared<std::string>(fmt::format("{}: {}", title, error.what()))}};
  }
  const bool is_own = model.producer == kProducer;
  for (ImportedLayer& layer : std::span(layers).subspan(first_new)) {
    const bool takes_name = !layer.is("constant") && (is_own ? &layer == &layers.back() : !layer.weights.empty());
    if (takes_name && layer.name.empty()) layer.name = is_own ? onnx::layer_of(node) : module_of(node);
  }
  for (size_t i = 0; const std::string& output : node.outputs) {
    const Value& result = results[std::min(i++, results.size() - 1)];
    if (!output.empty() && !values_.emplace(output, result).second) fail("{}: \"{}\" is made twice", title, output);
    makers_[output] = &node;
  }
}

const Subgraph& chosen_branch(Translation& graph, const Node& node) {
  Call call(graph, node);
  const auto* branch = call.find<Subgraph>(call.number(0, "cond", 0) != 0 ? "then_branch" : "else_branch");
  if (branch == nullptr || branch->outputs.size() != node.outputs.size()) fail("its branch does not give its outputs");
  return *branch;
}

std::vector<Value> Translation::visit_branch(const Node& node) {
  const Subgraph& branch = chosen_branch(*this, node);
  for (const Node& inner : branch.nodes) visit(inner);
  std::vector<Value> results;
  results.reserve(branch.outputs.size());
  for (const std::string& name : branch.outputs) {
    results.push_back(std::holds_alternative<Variable>(value(name)) ? variable(name) : value(name));
  }
  return results;
}

std::vector<Value> Translation::evaluate(const Node& node) {
  if (auto layer = match_pattern(*this, node)) return {*layer};
  bool on_constants = true;
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    if (node.inputs[i].empty()) continue;
    const Value& input = value(node.inputs[i]);
    if (std::holds_alternative<Refusal>(input)) return {input};
    on_constants = on_constants && (std::holds_alternative<Constant>(input) || only_inspects(node, i));
  }
  if (node.op == "If") return visit_branch(node);
  const size_t outputs = node.op == "Split" ? node.outputs.size() : 1;
  for (const std::string& output : std::span(node.outputs).subspan(outputs)) {
    if (!output.empty() && readers_.contains(output)) fail("only its first output is supported, and another is read");
  }
  const auto computed = constant_operators().find(node.op);
  const auto layered = layer_operators().find(node.op);
  std::vector<Value> results;
  while (results.size() < outputs) {
    Call call(*this, node, results.size());
    if (on_constants && computed != constant_operators().end() && !spreads_over_batch(call)) {
      // A weight keeps its name through a Transpose or a Cast. Equal weights are stored once and renamed by Identity.
      const bool inherits = call.has(0) && call.is_constant(0) && node.op != "Identity";
      results.emplace_back(Constant{std::make_shared<Array>(computed->second(call)),
                                    inherits ? call.constant(0).name : carried(node.outputs[0])});
    } else if (layered != layer_operators().end()) {
      results.emplace_back(layered->second(call));
    } else {
      fail("the operator is {}",
           computed != constant_operators().end() ? "supported only on constants" : "not supported");
    }
    call.check_all_read();
  }
  return results;
}

const Value& Translation::value(const std::string& name) const {
  const auto entry = values_.find(name);
  if (entry == values_.end()) fail("no node makes the tensor \"{}\"", name);
  return entry->second;
}

Variable Translation::variable(const std::string& name) {
  if (const auto* refusal = std::get_if<Refusal>(&value(name))) throw Error(*refusal->message);
  if (const auto* given = std::get_if<Constant>(&value(name))) {
    const bool is_batch =
        given->array->shape().elements() == 1 && given->array->to_vector<double>() == std::vector<double>{kOpenBatch};
    if (batch == kOpenBatch && is_batch) fail("computes with the batch size, which the file leaves open");
    return constant(*given);
  }
  Variable x = std::get<Variable>(value(name));
  x.exclusive = x.exclusive && readers(name) == 1;
  return x;
}

const Node* Translation::made_by(const std::string& name, std::string_view op) const {
  const auto entry = makers_.find(name);
  const bool found = !name.empty() && entry != makers_.end() && entry->second->op == op;
  return found && entry->second->outputs.front() == name ? entry->second : nullptr;
}

}  // namespace tarn::onnx
