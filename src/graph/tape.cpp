#include "graph/tape.hpp"

#include <algorithm>
#include <atomic>
#include <utility>

#include "graph/gradients.hpp"
#include "tensor/fail.hpp"

namespace tarn {
namespace {

thread_local Tape* active_tape = nullptr;
std::atomic<uint64_t> last_mark{Tape::kDetached};

}  // namespace

Tape::Scope::Scope(Tape* tape) : outer_(std::exchange(active_tape, tape)) {}
Tape::Scope::~Scope() { active_tape = outer_; }
Tape* Tape::active() { return active_tape; }

Tensor Tape::watch(const Tensor& input) {
  if (!input || input.dtype() != DType::Float32) return input;
  const uint64_t mark = ++last_mark;
  shapes_[mark] = input.shape();
  return input.marked(mark);
}

void Tape::watch_weight(const Tensor& weight) { weights_.try_emplace(&weight.storage(), watch(weight).mark()); }

uint64_t Tape::mark_of(const Tensor& tensor) const {
  if (!tensor || tensor.mark() == kDetached) return 0;
  const auto weight = weights_.find(&tensor.storage());
  const auto known =
      shapes_.find(shapes_.contains(tensor.mark()) || weight == weights_.end() ? tensor.mark() : weight->second);
  return known == shapes_.end() ? 0 : known->first;
}

void Tape::record(const Operation& operation, const Tensors& inputs, Tensors& outputs) {
  ForwardCall call{inputs, outputs, {}, kept_};
  for (const Tensor& input : inputs) call.wanted.push_back(mark_of(input) != 0);
  if (std::ranges::count(call.wanted, true) == 0) return;
  record_call(inputs, outputs, [pullback = pullback_of(operation, call)](const Tensors& grads) {
    return std::ranges::any_of(grads, &Tensor::operator bool) ? pullback(grads) : Tensors();
  });
}

void Tape::record_call(const Tensors& inputs, Tensors& outputs, Pullback pullback) {
  Entry& entry = entries_.emplace_back(Entry{{}, {}, std::move(pullback)});
  for (const Tensor& input : inputs) entry.inputs.push_back(mark_of(input));
  for (Tensor& output : outputs) entry.outputs.push_back(mark_of(output = watch(output)));
}

void Tape::add_gradient(uint64_t mark, const Tensor& grad) {
  if (mark == 0 || !grad) return;
  if (grad.shape() != shapes_.at(mark)) fail("no gradient passes through rows(). Use ops::slice.");
  Tensor& total = grads_[mark];
  total = total ? ops::map(total + grad) : grad;
}

void Tape::run_backward() {
  for (; !entries_.empty(); entries_.pop_back()) {
    const Entry& entry = entries_.back();
    Tensors output_grads;
    for (const uint64_t mark : entry.outputs) output_grads.push_back(std::exchange(grads_[mark], {}));
    const Tensors input_grads = entry.pullback(output_grads);
    for (size_t i = 0; i < input_grads.size(); ++i) add_gradient(entry.inputs.at(i), input_grads[i]);
  }
}

Tensor Tape::gradient(uint64_t mark) const { return grads_.contains(mark) ? grads_.at(mark) : Tensor(); }

}  // namespace tarn
