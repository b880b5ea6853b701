#include "tarn/autograd.hpp"

#include <algorithm>

#include "graph/recorder.hpp"
#include "graph/saved_tensor.hpp"
#include "graph/shape_rules.hpp"

namespace tarn {

void Parameter::accumulate(const Tensor& gradient) {
  if (gradient.shape() != value.shape()) {
    fail("the gradient of {} must have the shape {}, got {}", name, value.shape().str(), gradient.shape().str());
  }
  if (Tape* const tape = Tape::running()) return tape->add_gradient(tape->mark_of(value), gradient);
  // What a Step has left cannot be added to. That matters only once an optimizer reads it.
  if (grad && is_from_other_recording(grad)) return;
  grad = (grad ? ops::map(grad + gradient) : gradient).marked(0);
}

Tensor off_tape(const Tensor& result) { return result.marked(Tape::active() != nullptr ? Tape::kGradient : 0); }

Tensor with_gradient(const Tensor& scalar, const Tensor& x, const Tensor& slopes) {
  Tensors results{scalar};
  Tape::note({x}, results, [&](Tape& /*tape*/, const std::vector<bool>& /*wanted*/) {
    return [saved = save_for_backward(slopes)](const Tensors& grads) {
      return Tensors{Tape::is_unit(grads[0]) ? *saved : ops::map(*saved * grads[0])};
    };
  });
  return results.front();
}

Tensor backward(const Objective& objective) { return Tape(Tape::every_weight).differentiate(objective, {}); }

Tensor grad(const Tensor& tensor, const Objective& objective) { return grad(Tensors{tensor}, objective).front(); }

Tensors grad(const Tensors& tensors, const Objective& objective) {
  Tape tape;
  std::vector<uint64_t> marks;
  for (const Tensor& tensor : tensors) {
    ops::expect("a tensor whose gradient is asked for", tensor, tensor.shape());
    marks.push_back(tape.watch_leaf(tensor));
  }
  Tensors grads;
  tape.differentiate(objective, [&] {
    for (const uint64_t mark : marks) grads.push_back(tape.take_gradient(mark));
  });
  if (!grads.empty() && std::ranges::none_of(grads, &Tensor::operator bool))
    fail("the result does not depend on the tensor whose gradient is asked for");
  std::ranges::transform(grads, grads.begin(), off_tape);
  return grads;
}

}  // namespace tarn
