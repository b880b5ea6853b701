// Calling a layer, and building it at its first call.

#include "tarn/layer.hpp"

#include <algorithm>

#include "layers/built_in.hpp"
#include "layers/layer_call.hpp"
#include "tensor/fail.hpp"

namespace tarn {
namespace {

Shapes shapes_of(const Tensors& tensors) {
  Shapes shapes;
  for (const Tensor& tensor : tensors) {
    if (!tensor) fail("an input is missing");
    shapes.push_back(tensor.shape());
  }
  if (shapes.empty()) fail("needs an input");
  return shapes;
}

}  // namespace

Mode Frame::mode() const { return decided(mode_); }

Layer::Layer() = default;

Layer::~Layer() { drop_parameters(); }

Shape Layer::build(const Shape& input, const Device& device, std::optional<uint64_t> seed) {
  return build_all({placeholder(input)}, device, seed).front().shape();
}

// Output shapes come from recording the layer's own forward pass, so no layer states a shape rule.
Tensors Layer::build_all(const Tensors& inputs, const Device& device, std::optional<uint64_t> seed, size_t outputs) {
  if (built_ && device != device_) fail("{}: is already built on {}", title(), device_.description());
  if (!seed && !given_seed_ && parent_.expired() && !LayerCall::is_under_way()) seed = 0;
  if (!built_ && seed) given_seed_ = seed;
  Graph graph;
  Recorder recorder(graph, device);
  Tensors symbols;
  symbols.reserve(inputs.size());
  for (const Tensor& input : inputs) symbols.push_back(recorder.symbol_like(input));
  return run(symbols, Mode::Inference, outputs);
}

Tensor Layer::operator()(const Tensor& x) { return call({x}).front(); }
Tensor Layer::operator()(const Tensor& x, const Tensor& y) { return call({x, y}).front(); }
NamedTensors Layer::outputs(const Tensor& x) { return outputs(Tensors{x}); }

NamedTensors Layer::outputs(const Tensors& inputs) {
  const Tensors results = call(inputs);
  NamedTensors named;
  for (std::string& name : output_names()) named.add(std::move(name), results.at(named.size()));
  return named;
}

Tensors Layer::run(const Tensors& inputs, std::optional<Mode> asked, size_t outputs) {
  return in_name_of(*this, [&] {
    LayerCall call(*this, asked);
    const bool is_by_hand = asked && call.is_outermost() && Tape::active() == nullptr;
    Frame frame;
    frame.mode_ = call.mode();
    frame.outputs_wanted_ = outputs;
    frame.input_shapes_ = shapes_of(inputs);
    if (Tape::active() != nullptr) frame.tape_ = Tape::active()->new_section();
    if (is_by_hand && asked == Mode::Training) frame.tape_ = std::make_shared<Tape>(Tape::every_weight);
    const std::weak_ptr<Tape> tape = frame.tape_;

    const auto compute = [&] {
      call.is_building = false;
      return frame.keeps_gradients() ? run_on_tape(inputs, frame) : run_checked(inputs, frame);
    };
    const auto heard = [&] {
      return LayerCall::listener != nullptr ? (*LayerCall::listener)(*this, inputs, compute) : compute();
    };
    call.is_building = !built_;
    Tensors results = built_ ? heard() : build_for(inputs, heard);
    if (is_by_hand && asked == Mode::Inference) std::ranges::transform(results, results.begin(), off_tape);
    for (const auto& watcher : probes_) {
      if (const auto probe = watcher.lock()) *probe = {results.front(), {}, tape};
    }
    return results;
  });
}

Tensors Layer::run_checked(const Tensors& inputs, Frame& frame) {
  Tensors results = on_forward_all(inputs, frame);
  if (results.size() < std::max<size_t>(frame.outputs_wanted(), 1))
    fail("has no mask, or other further output, to give");
  if (!results.front()) fail("gave no tensor");
  return results;
}

Tensors Layer::build_for(const Tensors& inputs, const std::function<Tensors()>& first_call) {
  std::vector<std::pair<Layer*, size_t>> unbuilt{{this, children_.size()}};
  for (Layer* inner : descendants()) {
    if (!inner->built_) unbuilt.emplace_back(inner, inner->children_.size());
  }
  const Shapes configured = input_samples_;
  try {
    device_ = inputs.front().device();
    for (auto outer = parent_.lock(); outer != nullptr && !outer->device_; outer = outer->parent_.lock())
      outer->device_ = device_;
    const Shapes shapes = shapes_of(inputs);
    if (const bool is_joined = inputs.size() == 1 && configured.size() > 1; !is_joined) {
      input_samples_.resize(shapes.size());
      std::ranges::transform(shapes, input_samples_.begin(), &Shape::sample);
    }
    {
      const Recorder::Pause at_once;
      on_build(shapes);
    }
    built_ = true;
    Tensors results = first_call();
    output_shape_ = results.front().shape();
    return results;
  } catch (...) {
    input_samples_ = configured;
    for (auto entry = unbuilt.rbegin(); entry != unbuilt.rend(); ++entry) {
      const auto [layer, children] = *entry;
      layer->built_ = false;
      layer->guests_ = 0;
      layer->drop_parameters();
      layer->children_.resize(children);
    }
    throw;
  }
}

Tensor Layer::on_forward(const Tensor& /*x*/, Frame& /*frame*/) { fail("has no on_forward"); }

Tensors Layer::on_forward_all(const Tensors& inputs, Frame& frame) {
  if (inputs.size() != 1) fail("takes one input, got {}. Join them with add, mul or concat.", inputs.size());
  return {on_forward(inputs.front(), frame)};
}

std::vector<std::string> Layer::input_names() const {
  std::vector<std::string> names{"input"};
  while (names.size() < input_samples_.size()) names.push_back(fmt::format("input{}", names.size() + 1));
  return names;
}

std::vector<std::string> Layer::output_names() const { return {"output"}; }

Setting Layer::settings() const { return Setting(Setting::Table()); }

Shape Layer::sample_shape() const {
  if (!has_sample_shape()) fail("the model has no input shape before it is built");
  return joined_sample(input_samples_);
}

void Layer::set_name(std::string name, std::string place) {
  name_ = std::move(name);
  place_ = std::move(place);
}

std::string Layer::title() const {
  const std::string what = name_.empty() ? type() : fmt::format("layer \"{}\" ({})", name_, type());
  return place_.empty() ? what : place_ + ": " + what;
}

}  // namespace tarn
