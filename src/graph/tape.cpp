#include "graph/tape.hpp"

#include <algorithm>
#include <atomic>
#include <map>
#include <unordered_map>
#include <utility>

#include "graph/recorder.hpp"
#include "tensor/device_memory.hpp"
#include "tensor/fail.hpp"

namespace tarn {
namespace {

thread_local Tape* active_tape = nullptr;
thread_local Tape* running_tape = nullptr;
std::atomic<uint64_t> last_mark{Tape::kGradient};

Parameter* learned_weight_of(const Tensor& tensor) {
  Parameter* const parameter = tensor.storage().parameter;
  return parameter != nullptr && parameter->is_learned() ? parameter : nullptr;
}

bool may_have_gradient(const Tensor& tensor) {
  return tensor && tensor.dtype() == DType::Float32 && tensor.mark() != Tape::kDetached;
}

bool depends_on_weights(const Tensor& tensor) {
  return may_have_gradient(tensor) && (tensor.mark() != 0 || learned_weight_of(tensor) != nullptr);
}

constexpr const char* kThroughRows = "no gradient passes through rows(). Use slice().";
constexpr const char* kThroughAssign =
    "no gradient passes through assign(). Use the assigned value itself, or detach() the tensor.";
constexpr const char* kSecondOrder =
    "there are no gradients of gradients. If the inner one is a constant, detach() it.";
constexpr const char* kFromOutside =
    "a gradient reaches a tensor that was computed from weights outside this backward pass, and would be lost. Compute "
    "it inside, or detach() it.";

}  // namespace

struct Tape::Shared {
  Learns learns;
  std::unordered_map<uint64_t, Shape> shapes{};
  /// Marked handles to the tensors that are known by their storage.
  std::multimap<const Storage*, Tensor> leaves{};
  /// Those that are weights, in the order of their first use.
  Tensors weights{};
  /// The tensors that were assigned values with a gradient, or that had one before.
  std::map<const Storage*, Tensor> overwritten{};
  /// For the marks that must get no gradient, why.
  std::unordered_map<uint64_t, const char*> dead_ends{};
  std::unordered_map<uint64_t, Tensor> grads{};
  Tensor unit{};
};

Tape::Scope::Scope(Tape* tape) : ScopedValue(active_tape, tape) {}
Tape* Tape::active() { return active_tape; }
Tape* Tape::running() { return running_tape; }

Tape::Tape(Learns learns) : shared_(std::make_shared<Shared>(Shared{std::move(learns)})) {}

std::shared_ptr<Tape> Tape::new_section() const {
  auto section = std::make_shared<Tape>();
  section->shared_ = shared_;
  return section;
}

bool Tape::trains_weights() const { return shared_->learns != nullptr; }

Tensor Tape::watch(const Tensor& input) {
  if (input.dtype() != DType::Float32 || !input) return input;
  const uint64_t mark = ++last_mark;
  shared_->shapes[mark] = input.shape();
  return input.marked(mark);
}

uint64_t Tape::watch_leaf(const Tensor& leaf) {
  if (const uint64_t known = mark_of(leaf.marked(0))) return known;
  return shared_->leaves.emplace(&leaf.storage(), watch(leaf))->second.mark();
}

uint64_t Tape::mark_of(const Tensor& tensor) {
  if (!may_have_gradient(tensor)) return 0;
  if (shared_->overwritten.contains(&tensor.storage())) return dead_end(kThroughAssign);
  if (const auto known = shared_->shapes.find(tensor.mark()); known != shared_->shapes.end())
    return known->second == tensor.shape() ? known->first : dead_end(kThroughRows);
  for (auto [leaf, end] = shared_->leaves.equal_range(&tensor.storage()); leaf != end; ++leaf) {
    if (leaf->second.is(tensor)) return leaf->second.mark();
    if (overlap(leaf->second, tensor)) return dead_end(kThroughRows);
  }
  if (const Parameter* weight = learned_weight_of(tensor);
      weight != nullptr && trains_weights() && shared_->learns(*weight)) {
    shared_->leaves.emplace(&tensor.storage(), shared_->weights.emplace_back(watch(weight->value)));
    return mark_of(tensor);
  }
  return tensor.mark() == 0 ? 0 : dead_end(tensor.mark() == kGradient ? kSecondOrder : kFromOutside);
}

uint64_t Tape::dead_end(const char* reason) { return shared_->dead_ends.emplace(++last_mark, reason).first->first; }

void Tape::note(const Tensors& inputs, Tensors& outputs,
                const std::function<Pullback(Tape& tape, std::vector<bool> wanted)>& rule) {
  if (std::ranges::none_of(outputs, may_have_gradient)) return;
  if (active_tape == nullptr) {
    if (std::ranges::none_of(inputs, depends_on_weights)) return;
    for (Tensor& output : outputs) output = output.marked(kUntracked);
    return;
  }
  std::vector<bool> wanted;
  for (const Tensor& input : inputs) wanted.push_back(active_tape->mark_of(input) != 0);
  if (std::ranges::count(wanted, true) == 0) return;
  active_tape->record_call(inputs, outputs, [pullback = rule(*active_tape, std::move(wanted))](const Tensors& grads) {
    return std::ranges::any_of(grads, &Tensor::operator bool) ? pullback(grads) : Tensors();
  });
}

// A parameter that a layer sets, such as a running mean, is a constant to the tape by design.
void Tape::note_write(const Tensors& inputs, const Tensors& targets) {
  if (active_tape == nullptr) return;
  Shared& shared = *active_tape->shared_;
  const auto has_gradient = [&](const Tensor& tensor) {
    return depends_on_weights(tensor) || (may_have_gradient(tensor) && shared.leaves.contains(&tensor.storage()));
  };
  for (const Tensor& target : targets) {
    if (target.storage().parameter == nullptr && (has_gradient(target) || std::ranges::any_of(inputs, has_gradient)))
      shared.overwritten.emplace(&target.storage(), target);
  }
}

void Tape::record_call(const Tensors& inputs, Tensors& outputs, Pullback pullback) {
  Entry entry{{}, {}, std::move(pullback)};
  for (const Tensor& input : inputs) entry.inputs.push_back(mark_of(input));
  for (Tensor& output : outputs) entry.outputs.push_back(mark_of(output = watch(output)));
  entries_.push_back(std::move(entry));
}

void Tape::differentiate(const std::function<void()>& pass) {
  const Scope untaped(nullptr);
  if (running_tape != nullptr && running_tape->shared_ == shared_) return pass();
  {
    const ScopedValue running(running_tape, this);
    pass();
  }
  Tensors grads;
  for (const Tensor& weight : shared_->weights) grads.push_back(take_gradient(weight.mark()));
  if (!shared_->grads.empty())
    fail("a gradient reached a tensor from inside a layer that has its own on_backward. Make it an output.");
  for (size_t i = 0; i < grads.size(); ++i) {
    Parameter* const weight = shared_->weights[i].storage().parameter;
    if (weight != nullptr && grads[i]) weight->accumulate(grads[i]);
  }
}

Tensor Tape::differentiate(const Objective& objective, const std::function<void()>& collect) {
  Tensor value;
  {
    const Scope taped(this);
    value = objective();
  }
  if (!value || value.shape().elements() != 1)
    fail("a gradient needs a scalar, such as that of mean(), got {}", value ? value.shape().str() : "no tensor");
  const uint64_t mark = mark_of(value);
  if (mark == 0) fail("the result depends on nothing that has a gradient");
  differentiate([&] {
    const Tensor seed = Tensor::full(value.device(), value.shape(), current_shard().weight());
    if (current_shard().weight() == 1) shared_->unit = seed;
    add_gradient(mark, seed);
    run_backward();
    if (collect) collect();
  });
  return off_tape(value);
}

bool Tape::is_unit(const Tensor& grad) { return running_tape != nullptr && grad.is(running_tape->shared_->unit); }

void Tape::add_gradient(uint64_t mark, const Tensor& grad) {
  if (mark == 0 || !grad) return;
  if (shared_->dead_ends.contains(mark)) fail("{}", shared_->dead_ends.at(mark));
  if (const Shape& shape = shared_->shapes.at(mark); grad.shape() != shape)
    fail("the gradient of a tensor of {} has the shape {}", shape.str(), grad.shape().str());
  Tensor& total = shared_->grads[mark];
  total = total ? ops::map(total + grad) : grad;
}

void Tape::run_backward() {
  for (; !entries_.empty(); entries_.pop_back()) {
    const Entry& entry = entries_.back();
    Tensors output_grads;
    for (const uint64_t mark : entry.outputs) output_grads.push_back(take_gradient(mark));
    const Tensors input_grads = entry.pullback(output_grads);
    for (size_t i = 0; i < input_grads.size(); ++i) add_gradient(entry.inputs.at(i), input_grads[i]);
  }
}

Tensor Tape::take_gradient(uint64_t mark) {
  const auto entry = shared_->grads.extract(mark);
  return entry ? entry.mapped().marked(0) : Tensor();
}

}  // namespace tarn
