#include "tarn/layer.hpp"

#include <algorithm>
#include <map>

#include "graph/kept.hpp"
#include "graph/shape_rules.hpp"
#include "graph/tape.hpp"
#include "tensor/device_memory.hpp"
#include "tensor/fail.hpp"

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
      Tensors results = frame.training() ? forward_on_tape(inputs, frame) : on_forward_all(inputs, frame);
      if (results.size() < std::max<size_t>(outputs, 1)) fail("has no mask, or other further output, to give");
      if (!frame.training()) return results;
      stack_.push_back(std::move(frame));
      // For a layer around this one, the whole call is one entry of its tape.
      if (Tape::active() != nullptr) {
        Tape::active()->record_call(inputs, results, [this](const Tensors& grads) {
          if (std::ranges::any_of(grads, &Tensor::operator bool)) return backward_from(grads);
          discard_frame();
          return Tensors();
        });
      }
      return results;
    } catch (...) {
      unwind(frame);
      throw;
    }
  });
}

Tensors Layer::forward_on_tape(const Tensors& inputs, Frame& frame) {
  Tape& tape = *(frame.tape_ = std::make_shared<Tape>());
  for (const Parameter* weight : learned_weights()) tape.watch_weight(weight->value);
  Tensors watched;
  for (const Tensor& input : inputs)
    frame.input_marks_.push_back(tape.mark_of(watched.emplace_back(tape.watch(input))));
  const Tape::Scope scope(&tape);
  Tensors results = on_forward_all(watched, frame);
  for (const Tensor& result : results) {
    frame.output_shapes_.push_back(result.shape());
    frame.output_marks_.push_back(tape.mark_of(result));
  }
  return results;
}

Tensors Layer::backward_from(Tensors grads) {
  return naming_this_layer([&] {
    const Shapes& expected = top_frame().output_shapes_;
    if (grads.size() > expected.size()) fail("has {} outputs, but got {} gradients", expected.size(), grads.size());
    const bool has_any = std::ranges::any_of(grads, &Tensor::operator bool);
    grads.resize(expected.size());
    for (size_t i = 0; i < grads.size(); ++i) {
      if (has_any && (!grads[i] || grads[i].shape() == expected[i])) continue;
      fail("the gradient must have the output's shape {}, got {}", expected[i].str(),
           has_any ? grads[i].shape().str() : "none");
    }
    Frame frame = std::move(stack_.back());
    stack_.pop_back();
    frame.output_grads_ = std::move(grads);
    try {
      const Tape::Scope untaped(nullptr);
      const Tensor& first = frame.output_grads_.front();
      Tensors results = on_backward_all(first ? first : ops::zeros(frame.output_shapes_.front(), device_), frame);
      results.resize(frame.input_shapes_.size());
      return results;
    } catch (...) {
      unwind(frame);
      throw;
    }
  });
}

Tensor Layer::on_forward(const Tensor& /*x*/, Frame& /*frame*/) { fail("has no on_forward"); }

Tensor Layer::on_backward(const Tensor& grad, const Frame& frame) {
  Tape& tape = *frame.tape_;
  for (size_t i = 0; i < frame.output_marks_.size(); ++i) {
    if (frame.output_grads_[i]) tape.add_gradient(frame.output_marks_[i], i == 0 ? grad : frame.output_grads_[i]);
  }
  tape.run_backward();
  for (Parameter* weight : learned_weights()) {
    if (const Tensor gradient = tape.gradient(tape.mark_of(weight->value))) weight->accumulate(gradient);
  }
  return tape.gradient(frame.input_marks_.front());
}

Tensors Layer::on_forward_all(const Tensors& inputs, Frame& frame) {
  if (inputs.size() != 1) fail("takes one input, got {}. Join them with add, mul or concat.", inputs.size());
  return {on_forward(inputs.front(), frame)};
}

Tensors Layer::on_backward_all(const Tensor& grad, const Frame& frame) {
  Tensors grads{on_backward(grad, frame)};
  for (const uint64_t mark : std::span(frame.input_marks_).subspan(1)) grads.push_back(frame.tape_->gradient(mark));
  return grads;
}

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
      auto tensors = frame.saved_;
      for (const auto& kept : frame.tape_->kept()) tensors.push_back(kept.lock());
      for (const auto& tensor : tensors) {
        if (tensor == nullptr || !*tensor || tensor->storage().is_parameter) continue;
        held[&tensor->storage()] = std::max(held[&tensor->storage()], tensor->bytes());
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

void Layer::set_name(std::string name, std::string place) {
  name_ = std::move(name);
  place_ = std::move(place);
}

std::string Layer::title() const {
  const std::string what = name_.empty() ? type() : fmt::format("layer \"{}\" ({})", name_, type());
  return place_.empty() ? what : place_ + ": " + what;
}

}  // namespace tarn
