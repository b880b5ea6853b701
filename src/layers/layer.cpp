#include "tarn/layer.hpp"

#include <algorithm>
#include <map>
#include <unordered_set>

#include "config/spelling.hpp"
#include "graph/kept.hpp"
#include "graph/random.hpp"
#include "graph/recorder.hpp"
#include "tensor/device_memory.hpp"
#include "tensor/fail.hpp"
#include "tensor/numbers.hpp"

namespace tarn {
namespace {

/// An error that already names its layer.
class LayerError : public Error {
 public:
  using Error::Error;
};

Shapes shapes_of(const Tensors& tensors) {
  Shapes shapes;
  for (const Tensor& tensor : tensors) {
    if (!tensor) fail("an input is missing");
    shapes.push_back(tensor.shape());
  }
  if (shapes.empty()) fail("needs an input");
  return shapes;
}

Tensor stand_in(Recorder& recorder, const Tensor& tensor) {
  const Tensor symbol = recorder.tensor_of(recorder.graph().add_value(tensor.shape(), tensor.dtype()));
  return tensor.window() != nullptr ? symbol.as_mask_of(std::make_shared<Window>(*tensor.window())) : symbol;
}

}  // namespace

void Parameter::accumulate(const Tensor& gradient) {
  if (gradient.shape() != value.shape()) {
    fail("the gradient of {} must have the shape {}, got {}", name, value.shape().str(), gradient.shape().str());
  }
  grad = grad ? ops::map(grad + gradient) : gradient;
}

void Frame::save(Tensors tensors) {
  saved_.clear();
  for (Tensor& tensor : tensors)
    saved_.push_back(training() ? keep(tensor) : std::make_shared<Tensor>(std::move(tensor)));
}

Layer::Layer() = default;
Layer::~Layer() = default;

template <class Action>
auto Layer::naming_this_layer(Action action) {
  const SourceScope scope(name_);
  try {
    return action();
  } catch (const LayerError&) {
    throw;
  } catch (const Error& error) {
    throw LayerError(title() + ": " + error.what());
  }
}

Shape Layer::build(const Shape& input, const Device& device, uint64_t seed) {
  return build_all({placeholder(input)}, device, seed).front().shape();
}

// Output shapes come from recording the layer's own forward pass, so no layer states a shape rule.
Tensors Layer::build_all(const Tensors& inputs, const Device& device, uint64_t seed, size_t outputs) {
  std::vector<Layer*> unbuilt = descendants();
  unbuilt.push_back(this);
  std::erase_if(unbuilt, [](const Layer* layer) { return layer->built_; });
  try {
    return naming_this_layer([&] {
      if (built_ && device != device_) fail("is already built on {}", device_.description());
      if (!built_) {
        device_ = device;
        seed_ = seed;
        on_build(shapes_of(inputs));
        built_ = true;
      }
      Graph graph;
      Recorder recorder(graph, device);
      Tensors symbols;
      for (const Tensor& input : inputs) symbols.push_back(stand_in(recorder, input));
      return forward_all(symbols, Mode::Inference, outputs);
    });
  } catch (...) {
    for (Layer* layer : unbuilt) {
      layer->built_ = false;
      layer->parameters_.clear();
    }
    throw;
  }
}

Tensor Layer::forward(const Tensor& x, Mode mode) { return forward_all({x}, mode).front(); }

Tensor Layer::backward(const Tensor& grad) { return backward_all(grad).front(); }

Tensors Layer::forward_all(const Tensors& inputs, Mode mode, size_t outputs) {
  return naming_this_layer([&] {
    if (!built_) fail("call build() before forward()");
    Frame frame;
    frame.mode_ = mode;
    frame.outputs_wanted_ = outputs;
    frame.input_shapes_ = shapes_of(inputs);
    for (const Layer* inner : descendants()) frame.inner_depths_.push_back(inner->stack_depth());
    try {
      Tensors results = on_forward_all(inputs, frame);
      if (results.size() < std::max<size_t>(outputs, 1)) fail("has no mask, or other second output, to give");
      frame.output_shape_ = results.front().shape();
      if (frame.training()) stack_.push_back(std::move(frame));
      return results;
    } catch (...) {
      unwind(frame);
      throw;
    }
  });
}

Tensors Layer::backward_all(const Tensor& grad) {
  return naming_this_layer([&] {
    const Shape& expected = top_frame().output_shape_;
    if (!grad || grad.shape() != expected) {
      fail("the gradient must have the output's shape {}, got {}", expected.str(), grad ? grad.shape().str() : "none");
    }
    const Frame frame = std::move(stack_.back());
    stack_.pop_back();
    try {
      Tensors grads = on_backward_all(grad, frame);
      grads.resize(frame.input_shapes_.size());
      return grads;
    } catch (...) {
      unwind(frame);
      throw;
    }
  });
}

Tensor Layer::on_forward(const Tensor& /*x*/, Frame& /*frame*/) { fail("has no on_forward"); }

Tensor Layer::on_backward(const Tensor& /*grad*/, const Frame& /*frame*/) { fail("has no on_backward"); }

Tensors Layer::on_forward_all(const Tensors& inputs, Frame& frame) {
  if (inputs.size() != 1) fail("takes one input, got {}. Join them with add, mul or concat.", inputs.size());
  return {on_forward(inputs.front(), frame)};
}

Tensors Layer::on_backward_all(const Tensor& grad, const Frame& frame) { return {on_backward(grad, frame)}; }

const Frame& Layer::top_frame() const {
  if (stack_.empty()) fail("the stack is empty. Each backward() needs an earlier forward() in training mode.");
  return stack_.back();
}

void Layer::unwind(const Frame& frame) {
  const std::vector<Layer*> inner = descendants();
  for (size_t i = 0; i < inner.size(); ++i) {
    inner[i]->stack_.resize(std::min(inner[i]->stack_.size(), frame.inner_depths_[i]));
  }
}

void Layer::discard_frame() {
  naming_this_layer([&] { unwind(top_frame()); });
  stack_.pop_back();
}

size_t Layer::stack_bytes() const {
  std::map<const Storage*, size_t> held;
  const auto collect = [&](const Layer* layer) {
    for (const Frame& frame : layer->stack_) {
      for (const auto& tensor : frame.saved_) {
        if (*tensor) held[&tensor->storage()] = std::max(held[&tensor->storage()], tensor->bytes());
      }
    }
  };
  collect(this);
  std::ranges::for_each(descendants(), collect);
  size_t bytes = 0;
  for (const auto& [storage, size] : held) bytes += size;
  return bytes;
}

void Layer::clear_stack() {
  stack_.clear();
  for (Layer* inner : descendants()) inner->stack_.clear();
}

void Layer::finish_step() {
  std::vector<Layer*> layers = descendants();
  layers.push_back(this);
  const auto left = std::ranges::find_if(layers, [](const Layer* layer) { return layer->stack_depth() > 0; });
  if (left == layers.end()) return;
  const size_t depth = (*left)->stack_depth();
  clear_stack();
  fail("{}: {} forward call{} had no backward at the end of the step. Use Mode::Inference where no gradient follows.",
       (*left)->title(), depth, depth == 1 ? "" : "s");
}

std::vector<Layer*> Layer::descendants() const {
  std::vector<Layer*> found;
  for (Layer* child : children()) {
    found.push_back(child);
    for (Layer* inner : child->descendants()) found.push_back(inner);
  }
  return found;
}

std::vector<NamedParameter> Layer::parameters() {
  std::vector<NamedParameter> found;
  for (Parameter& parameter : parameters_) found.push_back({parameter.name, &parameter});
  std::unordered_set<const Parameter*> seen;
  for (Layer* child : children()) {
    for (const auto& [name, parameter] : child->parameters()) {
      if (seen.insert(parameter).second) found.push_back({child->name_ + "." + name, parameter});
    }
  }
  return found;
}

WeightCount Layer::count_weights() {
  WeightCount count;
  for (const auto& [name, parameter] : parameters()) {
    if (parameter->role != Parameter::Role::Weight) continue;
    count.all += parameter->value.shape().elements();
    if (parameter->frozen) count.frozen += parameter->value.shape().elements();
  }
  return count;
}

void Layer::clear_grads() {
  for (const NamedParameter& named : parameters()) named.parameter->grad = {};
}

void Layer::freeze(const std::string& prefix, bool frozen) {
  if (!built_) fail("{}: call build() before freeze()", title());
  std::vector<std::string> owners;
  bool found = prefix.empty();
  for (const auto& [name, parameter] : parameters()) {
    const std::string owner = name.substr(0, name.rfind('.'));
    if (owners.empty() || owners.back() != owner) owners.push_back(owner);
    if (!prefix.empty() && !(name + ".").starts_with(prefix + ".")) continue;
    parameter->frozen = frozen;
    found = true;
  }
  if (!found) fail("cannot freeze \"{}\": no layer with weights has that name. {}", prefix, suggest(prefix, owners));
}

void Layer::set_name(std::string name, std::string place) {
  name_ = std::move(name);
  place_ = std::move(place);
}

std::string Layer::title() const {
  const std::string what = name_.empty() ? type() : fmt::format("layer \"{}\" ({})", name_, type());
  return place_.empty() ? what : place_ + ": " + what;
}

Parameter& Layer::add_parameter(std::string name, const Shape& shape, double value, Parameter::Role role, DType dtype) {
  const Tensor tensor = Tensor::full(device_, shape, value, dtype);
  tensor.storage().is_parameter = true;
  return parameters_.emplace_back(Parameter{std::move(name), role, tensor, {}});
}

Parameter& Layer::add_random_parameter(std::string name, const Shape& shape, double bound) {
  const random::Stream stream = random::stream(random::derive(seed_, parameters_.size()), 0, 0);
  Parameter& parameter = add_parameter(std::move(name), shape, 0);
  if (!device_.memory().holds_values()) return parameter;
  std::vector<float> values(to_size(shape.elements()));
  for (uint32_t i = 0; i < values.size(); ++i)
    values[i] = static_cast<float>((2 * random::uniform(stream, i) - 1) * bound);
  parameter.value.write<float>(values);
  return parameter;
}

void Layer::add_random_state() {
  random_calls_ = &add_parameter("random_calls", {}, 0, Parameter::Role::Counter, DType::Int64);
}

Tensor Layer::random_uniform(const Shape& shape) {
  if (random_calls_ == nullptr) fail("call add_random_state() in on_build() before using random_uniform()");
  Tensor numbers = ops::uniform(shape, random::derive(~seed_, 0), random_calls_->value);
  ops::increment(random_calls_->value);
  return numbers;
}

}  // namespace tarn
