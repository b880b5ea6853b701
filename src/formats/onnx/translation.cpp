#include "formats/onnx/translation.hpp"

#include <algorithm>

#include "formats/onnx/writer.hpp"
#include "tensor/numbers.hpp"

namespace tarn::onnx {
namespace {

/// The import may make this many elements for each that the file holds, and a fixed allowance.
constexpr int64_t kElementsPerStored = 8;
constexpr int64_t kFreeElements = 1 << 23;

Shape sample_of(const Endpoint& input, const Ints& given) {
  if (!input.is_float32) fail("the input \"{}\" must be float32", input.name);
  if (input.sizes && input.sizes->size() < 2) fail("the input \"{}\" needs a batch axis and channels", input.name);
  const Ints stated = input.sizes ? Ints(input.sizes->begin() + 1, input.sizes->end()) : Ints();
  const auto fits = [](int64_t size, int64_t wanted) { return size == Endpoint::kOpen || size == wanted; };
  if (given.empty() && (!input.sizes || std::ranges::count(stated, Endpoint::kOpen) > 0)) {
    fail("the shape of the input \"{}\" is open. Give one sample's, as in --input 3,224,224.", input.name);
  }
  if (!given.empty() && input.sizes && !std::ranges::equal(stated, given, fits)) {
    fail("the shape {} does not fit the input \"{}\", whose samples are {}", Shape(given).str(), input.name,
         encode(stated).str());
  }
  const Shape sample(given.empty() ? stated : given);
  check_sample(sample);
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

Array filled(const Shape& shape, float value) { return {shape, std::vector(to_size(shape.elements()), value)}; }

/// Replaces each element by `change(element, channel)`.
template <class Change>
void change_rows(Array& array, Change change) {
  std::vector<float> values = array.to_vector();
  const size_t width = to_size(array.shape().sample().elements());
  for (size_t i = 0; i < values.size(); ++i) values[i] = change(values[i], i / width);
  array = Array(array.shape(), values);
}

}  // namespace

Translation::Translation(Model& source, const Ints& sample) : model(source), budget_(kFreeElements) {
  if (model.opset < 1) fail("the file names no version of ONNX's operators");
  if (model.inputs.size() != 1) fail("a model has one input, and this graph has {}", model.inputs.size());
  if (model.outputs.size() != 1) fail("a model has one output, and this graph has {}", model.outputs.size());
  const Endpoint& input = model.inputs.front();
  draft.push_back({"input", sample_of(input, sample)});
  if (input.sizes && input.sizes->front() != Endpoint::kOpen) batch = Shape{input.sizes->front()}.elements();
  values_[input.name] = Flow{0, draft.front().shape};
  for (auto& [name, array] : source.initializers) {
    budget_ += kElementsPerStored * array.shape().elements();
    values_[name] = Constant{std::make_shared<Array>(std::move(array)), carried(name)};
  }
  ++readers_[model.outputs.front().name];
  for (const Node& node : model.nodes) {
    for (size_t i = 0; i < node.inputs.size(); ++i) readers_[node.inputs[i]] += only_inspects(node, i) ? 0 : 1;
    for (const auto& [name, attribute] : node.attributes) {
      if (const auto* array = std::get_if<Array>(&attribute)) budget_ += kElementsPerStored * array->shape().elements();
    }
  }
}

size_t Translation::readers(const std::string& name) const { return readers_.contains(name) ? readers_.at(name) : 0; }

bool Translation::skip_prefix(const std::vector<Node>& nodes) {
  if (nodes.size() > model.nodes.size() || !std::equal(nodes.begin(), nodes.end(), model.nodes.begin())) return false;
  if (readers(model.inputs.front().name) != 1) return false;
  first_node_ = nodes.size();
  values_[nodes.back().outputs.front()] = Flow{0, sample()};
  return true;
}

FinishedDraft Translation::run() {
  for (const Node& node : std::span(model.nodes).subspan(first_node_)) visit(node);
  if (!refusals_.empty()) throw Error(*refusals_.begin()->second.message);
  Flow output = flow(model.outputs.front().name);
  if (output.slot == 0) output = add({"identity", output.shape, {}, {0}});
  return finish(std::move(draft), output.slot);
}

void Translation::visit(const Node& node) {
  const std::string title = title_of(node, static_cast<size_t>(&node - model.nodes.data()));
  if (node.outputs.empty() || node.outputs.front().empty()) fail("{}: has no output", title);
  for (const std::string& input : node.inputs) {
    if (!input.empty() && !values_.contains(input)) fail("{}: no earlier node makes its input \"{}\"", title, input);
  }
  const size_t first_new = draft.size();
  Value result;
  try {
    result = evaluate(node);
  } catch (const Error& error) {
    result = refusals_[&node] = {std::make_shared<std::string>(fmt::format("{}: {}", title, error.what()))};
  }
  if (draft.size() > first_new && draft.back().name.empty()) {
    const bool is_own = model.producer == kProducer;
    if (is_own || !draft.back().weights.empty()) draft.back().name = is_own ? layer_of(node) : module_of(node);
  }
  for (const std::string& output : node.outputs) {
    if (!output.empty() && !values_.emplace(output, result).second) fail("{}: \"{}\" is made twice", title, output);
    makers_[output] = &node;
  }
}

Value Translation::evaluate(const Node& node) {
  if (auto layer = match_pattern(*this, node)) return *layer;
  Call call(*this, node);
  bool on_constants = true;
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    if (!call.has(i)) continue;
    if (const auto* refusal = std::get_if<Refusal>(&value(node.inputs[i]))) return *refusal;
    on_constants = on_constants && (call.is_constant(i) || only_inspects(node, i));
  }
  for (const std::string& output : std::span(node.outputs).subspan(1)) {
    if (!output.empty() && readers_.contains(output)) fail("only its first output is supported, and another is read");
  }
  const auto computed = constant_operators().find(node.op);
  const auto layered = layer_operators().find(node.op);
  Value result;
  if (on_constants && computed != constant_operators().end()) {
    // A weight keeps its name through a Transpose or a Cast. Equal weights are stored once and renamed by Identity.
    const bool inherits = call.has(0) && call.is_constant(0) && node.op != "Identity";
    result = Constant{std::make_shared<Array>(computed->second(call)),
                      inherits ? call.constant(0).name : carried(node.outputs[0])};
  } else if (layered != layer_operators().end()) {
    result = layered->second(call);
  } else {
    fail("the operator is {}",
         computed != constant_operators().end() ? "supported only on constants" : "not supported");
  }
  call.check_all_read();
  return result;
}

const Value& Translation::value(const std::string& name) const {
  const auto entry = values_.find(name);
  if (entry == values_.end()) fail("no node makes the tensor \"{}\"", name);
  return entry->second;
}

Flow Translation::view(const std::string& name) const {
  if (const auto* refusal = std::get_if<Refusal>(&value(name))) throw Error(*refusal->message);
  if (!std::holds_alternative<Flow>(value(name)))
    fail("\"{}\" must depend on the model's input, but is constant", name);
  Flow x = std::get<Flow>(value(name));
  x.exclusive = x.exclusive && readers(name) == 1;
  return x;
}

Flow Translation::flow(const std::string& name) {
  Flow x = view(name);
  if (!x.pad && x.shape == draft[x.slot].shape) return x;
  if (x.pad && x.pad->fill != 0) {
    fail("the padding with {} of \"{}\" must be zero, or minus infinity before a MaxPool", x.pad->fill, x.pad->node);
  }
  DraftLayer reshaping{x.shape.rank() == 1 ? "flatten" : "reshape", x.shape, {}, {x.slot}};
  if (x.shape.rank() != 1) reshaping.options.push_back({"shape", encode(sizes_of(x.shape))});
  values_[name] = x.pad ? channelwise_conv(x) : add(std::move(reshaping));
  return view(name);
}

const Node* Translation::made_by(const std::string& name, std::string_view op) const {
  const auto entry = makers_.find(name);
  const bool found = !name.empty() && entry != makers_.end() && entry->second->op == op;
  return found && entry->second->outputs.front() == name ? entry->second : nullptr;
}

Flow Translation::add(DraftLayer layer) {
  check_sample(layer.shape);
  layer.options = chosen_options(layer.type, layer.options);
  draft.push_back(std::move(layer));
  return {draft.size() - 1, draft.back().shape};
}

/// A convolution that changes nothing but for the pending padding.
Flow Translation::channelwise_conv(const Flow& x) {
  if (x.shape.rank() < 2) fail("on a vector, a constant operand must directly follow a layer with weights");
  const int64_t channels = x.shape[0];
  spend(channels);
  Ints kernel(to_size(x.shape.rank()) + 1, 1);
  kernel.front() = channels;
  return add({"conv",
              x.shape,
              {{"out_channels", Setting(channels)},
               {"kernel_size", per_axis({1})},
               {"padding", padding_setting(x.pad ? x.pad->axes : Padding().axes)},
               {"groups", Setting(channels)},
               {"bias", Setting(false)}},
              {x.slot},
              {{"weight", filled(Shape(kernel), 1)}}});
}

Flow Translation::scale_and_shift(const Flow& x, const std::vector<float>& scale, const std::vector<float>& shift) {
  const bool folds = x.exclusive && (!draft[x.slot].weights.empty() || draft[x.slot].type == "group_norm");
  Flow y = folds ? Flow{x.slot, x.shape} : channelwise_conv(x);
  DraftLayer& layer = draft[y.slot];
  const Shape channels{x.shape[0]};
  spend(2 * channels[0]);
  if (layer.weights.empty()) layer.weights = {{"weight", filled(channels, 1)}, {"bias", filled(channels, 0)}};
  if (!shift.empty()) layer.weights.try_emplace("bias", filled(channels, 0));
  if (layer.weights.contains("bias")) {
    std::erase_if(layer.options, [](const auto& option) { return option.key == "bias" || option.key == "affine"; });
  }
  for (auto& [name, array] : layer.weights) {
    if (scale.empty() || name.starts_with("running_")) continue;
    spend(array.shape().elements());
    change_rows(array, [&](float value, size_t channel) { return value * scale[channel]; });
  }
  if (!shift.empty()) {
    change_rows(layer.weights.at("bias"), [&](float value, size_t channel) { return value + shift[channel]; });
  }
  return y;
}

void Translation::spend(int64_t elements) {
  if (elements > budget_) fail("needs {} more values, which is past the limit for a file of this size", elements);
  budget_ -= elements;
}

}  // namespace tarn::onnx
