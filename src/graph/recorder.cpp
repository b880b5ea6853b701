#include "graph/recorder.hpp"

#include <algorithm>
#include <atomic>
#include <utility>

#include "graph/backend.hpp"
#include "tensor/fail.hpp"

namespace tarn {
namespace {

thread_local Recorder* active_recorder = nullptr;
thread_local std::string active_source;
std::atomic<uint64_t> recordings{0};

bool overlap(const Tensor& a, const Tensor& b) {
  const Address first = a.address();
  const Address second = b.address();
  if (a.device().memory().shares_host_memory()) {
    return first.pointer() < second.pointer() + b.bytes() && second.pointer() < first.pointer() + a.bytes();
  }
  return first.base == second.base && first.offset < second.offset + b.bytes() &&
         second.offset < first.offset + a.bytes();
}

}  // namespace

Recorder::Recorder(Graph& graph, Device device, BatchShare share)
    : graph_(graph),
      device_(std::move(device)),
      share_(std::move(share)),
      number_(++recordings),
      outer_(std::exchange(active_recorder, this)) {}

Recorder::~Recorder() { active_recorder = outer_; }

ValueId Recorder::value_of(const Tensor& tensor) {
  if (tensor.is_symbolic()) {
    if (tensor.storage().recording != number_) fail("a recorded tensor is used outside the step that recorded it");
    return tensor.storage().value;
  }
  if (tensor.device() != device_) {
    fail("a tensor on {} meets tensors of another device handle, {}. Open the device once and share it.",
         tensor.device().description(), device_.description());
  }
  for (size_t i = 0; i < bound_.size(); ++i) {
    if (bound_[i].is(tensor)) return bound_values_[i];
  }
  const ValueId value = graph_.add_value(tensor.shape(), tensor.dtype());
  bind(value, tensor);
  return value;
}

void Recorder::bind(ValueId value, const Tensor& tensor) {
  graph_.values[value].binding = bound_.size();
  bound_.push_back(tensor);
  bound_values_.push_back(value);
}

Tensor Recorder::tensor_of(ValueId value) const {
  auto storage = std::make_shared<Storage>();
  storage->device = device_;
  storage->recording = number_;
  storage->value = value;
  return {graph_.values[value].shape, graph_.values[value].dtype, std::move(storage)};
}

Tensor Recorder::materialize(const Tensor& result) {
  const ValueId value = value_of(result);
  if (!graph_.values[value].binding) bind(value, Tensor::empty(device_, result.shape(), result.dtype()));
  const Tensor& real = bound_[*graph_.values[value].binding];
  return result.window() != nullptr ? real.as_mask_of(std::make_shared<Window>(*result.window())) : real;
}

void Recorder::append(Operation operation, const Tensors& inputs, const Tensors& outputs) {
  Node node{std::move(operation), {}, {}, active_source};
  for (const Tensor& input : inputs) {
    node.inputs.push_back(value_of(input));
    if (input.shape().elements() == 0) fail("the tensor of shape {} is empty", input.shape().str());
  }
  for (const Tensor& output : outputs) node.outputs.push_back(value_of(output));
  graph_.nodes.push_back(std::move(node));
}

void Recorder::check_no_overlap() const {
  for (size_t i = 0; i < bound_.size(); ++i) {
    if (!graph_.writer(bound_values_[i], graph_.nodes.size())) continue;
    for (size_t j = 0; j < bound_.size(); ++j) {
      if (i != j && overlap(bound_[i], bound_[j])) fail("a tensor that is written shares memory with another operand");
    }
  }
}

SourceScope::SourceScope(const std::string& source) : outer_(active_source) {
  active_source += outer_.empty() || source.empty() ? source : "/" + source;
}

SourceScope::~SourceScope() { active_source = std::move(outer_); }

Tensor placeholder(const Shape& shape) { return {shape, DType::Float32, std::make_shared<Storage>()}; }

const BatchShare& current_share() {
  static const BatchShare whole;
  return active_recorder != nullptr ? active_recorder->share() : whole;
}

Tensors emit(Operation operation, const Tensors& inputs, const std::vector<Value>& results) {
  Tensors outputs;
  for (const Value& result : results) {
    outputs.push_back(active_recorder != nullptr
                          ? active_recorder->tensor_of(active_recorder->graph().add_value(result.shape, result.dtype))
                          : Tensor::empty(inputs.front().device(), result.shape, result.dtype));
  }
  emit_into(std::move(operation), inputs, outputs);
  return outputs;
}

void emit_into(Operation operation, const Tensors& inputs, const Tensors& outputs) {
  if (active_recorder != nullptr) {
    active_recorder->append(std::move(operation), inputs, outputs);
    return;
  }
  const Device& device = outputs.front().device();
  Graph graph;
  std::vector<Address> addresses;
  {
    Recorder recorder(graph, device);
    recorder.append(std::move(operation), inputs, outputs);
    recorder.check_no_overlap();
    for (const Tensor& tensor : recorder.bound()) addresses.push_back(tensor.address());
  }
  graph.nodes.front().source.clear();  // so that layers of one shape share a plan
  for (const Tensor& output : outputs) ++output.storage().writes;
  backend_of(device).run_eagerly(graph, addresses);
}

}  // namespace tarn
