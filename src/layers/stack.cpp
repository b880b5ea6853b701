// A layer's stack of frames, and its backward pass.

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "graph/saved_tensor.hpp"
#include "graph/shape_rules.hpp"
#include "layers/layer_call.hpp"

namespace tarn {
namespace {

/// An objective may be what builds the model, so a weight that is not known has the list made again.
struct OwnWeights {
  bool operator()(const Parameter& weight) {
    if (known.contains(&weight)) return true;
    for (const NamedParameter& named : model.parameters()) known.insert(named.parameter);
    return known.contains(&weight);
  }

  Layer& model;
  std::set<const Parameter*> known{};
};

}  // namespace

/// A frame, as the tape around its call knows it. If that tape is dropped, as after an exception, so is the frame.
class Layer::PendingFrame {
 public:
  explicit PendingFrame(const Layer& layer) : layer_(layer.self_), tape_(layer.top_frame().tape_) {}
  PendingFrame(const PendingFrame&) = delete;
  PendingFrame& operator=(const PendingFrame&) = delete;

  ~PendingFrame() {
    const auto layer = layer_.lock();
    const auto tape = tape_.lock();
    if (layer != nullptr && tape != nullptr)
      std::erase_if(layer->stack_, [&](const Frame& frame) { return frame.tape_ == tape; });
  }

  Tensors run_backward(const Tensors& grads) const {
    const auto layer = layer_.lock();
    if (layer == nullptr) fail("a layer was destroyed before its backward pass. Make it outside the objective.");
    return in_name_of(*layer, [&] {
      if (layer->top_frame().tape_ != tape_.lock())
        fail("its frame was popped by hand before the backward pass reached it");
      return layer->run_backward(grads);
    });
  }

 private:
  std::weak_ptr<Layer> layer_;
  std::weak_ptr<Tape> tape_;
};

void Frame::save(Tensors tensors) {
  saved_.clear();
  for (Tensor& tensor : tensors)
    saved_.push_back(keeps_gradients() ? save_for_backward(tensor) : std::make_shared<Tensor>(std::move(tensor)));
}

Tensors Layer::run_on_tape(const Tensors& inputs, Frame& frame) {
  Tape& tape = *frame.tape_;
  Tensors watched;
  for (const Tensor& input : inputs)
    frame.input_marks_.push_back(tape.mark_of(watched.emplace_back(tape.watch(input))));
  Tensors results;
  {
    const Tape::Scope scope(&tape);
    results = run_checked(watched, frame);
  }
  for (const Tensor& result : results) {
    frame.output_shapes_.push_back(result.shape());
    frame.output_marks_.push_back(tape.mark_of(result));
  }
  stack_.push_back(std::move(frame));
  if (Tape* const outer = Tape::active()) {
    outer->record_call(inputs, results, [pending = std::make_shared<PendingFrame>(*this)](const Tensors& grads) {
      return pending->run_backward(grads);
    });
  }
  return results;
}

Tensors Layer::backward_from(Tensors grads) {
  return in_name_of(*this, [&] {
    const Shapes& expected = top_frame().output_shapes_;
    if (grads.size() > expected.size()) fail("has {} outputs, but got {} gradients", expected.size(), grads.size());
    const bool has_any = std::ranges::any_of(grads, &Tensor::operator bool);
    grads.resize(expected.size());
    for (size_t i = 0; i < grads.size(); ++i) {
      if (has_any && (!grads[i] || grads[i].shape() == expected[i])) continue;
      fail("the gradient must have the output's shape {}, got {}", expected[i].str(),
           has_any ? grads[i].shape().str() : "none");
    }
    Tensors results = run_backward(std::move(grads));
    std::ranges::transform(results, results.begin(), off_tape);
    return results;
  });
}

// Even if no output has a gradient, a tensor that has left the layer in another way may have one.
Tensors Layer::run_backward(Tensors grads) {
  Frame frame = pop_frame();
  frame.output_grads_ = std::move(grads);
  const Tensor& first = frame.output_grads_.front();
  for (const auto& watcher : probes_) {
    if (const auto probe = watcher.lock(); probe != nullptr && probe->tape.lock() == frame.tape_) probe->grad = first;
  }
  Tensors results;
  frame.tape_->differentiate([&] {
    if (std::ranges::any_of(frame.output_grads_, &Tensor::operator bool)) {
      results = on_backward_all(first ? first : ops::zeros(frame.output_shapes_.front(), device_), frame);
      for (const uint64_t mark : frame.input_marks_) frame.tape_->take_gradient(mark);
    } else {
      results = Layer::on_backward_all({}, frame);
    }
  });
  results.resize(frame.input_shapes_.size());
  return results;
}

Tensor Layer::on_backward(const Tensor& grad, const Frame& frame) {
  Tape& tape = *frame.tape_;
  for (size_t i = 0; i < frame.output_marks_.size(); ++i) {
    if (frame.output_grads_[i]) tape.add_gradient(frame.output_marks_[i], i == 0 ? grad : frame.output_grads_[i]);
  }
  tape.run_backward();
  return tape.take_gradient(frame.input_marks_.front());
}

Tensors Layer::on_backward_all(const Tensor& grad, const Frame& frame) {
  Tensors grads{grad ? on_backward(grad, frame) : Layer::on_backward(grad, frame)};
  for (const uint64_t mark : std::span(frame.input_marks_).subspan(1))
    grads.push_back(frame.tape_->take_gradient(mark));
  return grads;
}

Tensor backward(Layer& model, const Objective& objective) {
  const ScopedValue trained(LayerCall::trained_model, &model);
  return Tape(OwnWeights{model}).differentiate(objective, {});
}

Tensor backward_within(Layer& model, const Objective& objective) {
  const ScopedValue trained(LayerCall::trained_model, &model);
  OwnWeights is_own{model};
  Tensors others;
  Tape tape([&](const Parameter& weight) {
    if (!is_own(weight)) others.push_back(weight.value);
    return true;
  });
  return tape.differentiate(objective, [&] {
    for (const Tensor& weight : others) {
      if (!tape.take_gradient(tape.mark_of(weight))) continue;
      fail(
          "the loss has a gradient for a weight of {} outside the model, which would never be trained. Add its layer "
          "to the model, or else freeze() it or detach() its output.",
          weight.shape().str());
    }
  });
}

const Frame& Layer::top_frame() const {
  if (stack_.empty()) fail("the stack is empty. Each backward() needs an earlier forward() in training mode.");
  return stack_.back();
}

Frame Layer::pop_frame() {
  top_frame();
  Frame frame = std::move(stack_.back());
  stack_.pop_back();
  return frame;
}

void Layer::discard_frame() {
  in_name_of(*this, [&] { pop_frame(); });
}

size_t Layer::stack_bytes() const {
  std::map<const Storage*, size_t> held;
  const auto collect = [&](const Layer* layer) {
    for (const Frame& frame : layer->stack_) {
      auto tensors = frame.saved_;
      for (const auto& saved : frame.tape_->saved()) tensors.push_back(saved.lock());
      for (const auto& tensor : tensors) {
        if (tensor == nullptr || !*tensor || tensor->storage().parameter != nullptr) continue;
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
  while (!stack_.empty()) pop_frame();
  for (Layer* child : children()) child->clear_stack();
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

}  // namespace tarn
