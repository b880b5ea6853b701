#include "graph/recorder.hpp"

#include <algorithm>
#include <atomic>
#include <numeric>
#include <utility>

#include "graph/backend.hpp"
#include "graph/gradients.hpp"
#include "tensor/fail.hpp"

namespace tarn {
namespace {

thread_local Recorder* active_recorder = nullptr;
thread_local std::string active_source;
std::atomic<uint64_t> recordings{0};

}  // namespace

Recorder::Pause::Pause() : ScopedValue(active_recorder, nullptr) {}

Recorder::Recorder(Graph& graph, Device device, Shard share)
    : graph_(graph),
      device_(std::move(device)),
      share_(std::move(share)),
      number_(++recordings),
      active_(active_recorder, this) {}

ValueId Recorder::value_of(const Tensor& tensor) {
  if (tensor.is_symbolic()) {
    if (tensor.storage().recording != number_) {
      fail(
          "a recorded tensor is used outside the step that recorded it, or in its next run. To keep a value, assign() "
          "it to a tensor that was made outside the step. To drop gradients, call clear_grads().");
    }
    return tensor.storage().value;
  }
  if (tensor.device() != device_) {
    fail("a tensor on {} meets tensors of another device handle, {}. Open the device once and share it.",
         tensor.device().description(), device_.description());
  }
  for (auto [entry, end] = bindings_.equal_range(&tensor.storage()); entry != end; ++entry) {
    if (bound_[*graph_.values[entry->second].binding].is(tensor)) return entry->second;
  }
  const ValueId value = graph_.add_value(tensor.shape(), tensor.dtype());
  bind(value, tensor);
  return value;
}

void Recorder::bind(ValueId value, const Tensor& tensor) {
  graph_.values[value].binding = bound_.size();
  bound_.push_back(tensor);
  bindings_.emplace(&tensor.storage(), value);
}

Tensor Recorder::tensor_of(ValueId value) const {
  auto storage = std::make_shared<Storage>();
  storage->device = device_;
  storage->recording = number_;
  storage->value = value;
  return {graph_.values[value].shape, graph_.values[value].dtype, std::move(storage)};
}

Tensor Recorder::symbol_like(const Tensor& tensor) {
  const Tensor symbol = tensor_of(graph_.add_value(tensor.shape(), tensor.dtype()));
  return tensor.window() != nullptr ? symbol.as_mask_of(std::make_shared<Window>(*tensor.window())) : symbol;
}

Tensor Recorder::materialize(const Tensor& result) {
  const ValueId value = value_of(result);
  if (!graph_.values[value].binding) bind(value, Tensor::empty(device_, result.shape(), result.dtype()));
  const Tensor& real = bound_[*graph_.values[value].binding];
  return result.window() != nullptr ? real.as_mask_of(std::make_shared<Window>(*result.window())) : real;
}

void Recorder::append(Operation operation, const Tensors& inputs, const Tensors& outputs) {
  if (on_append) on_append(operation, inputs, outputs);
  Node node{std::move(operation), {}, {}, active_source};
  for (const Tensor& input : inputs) {
    node.inputs.push_back(value_of(input));
    if (input.shape().elements() == 0) fail("the tensor of shape {} is empty", input.shape().str());
  }
  for (const Tensor& output : outputs) node.outputs.push_back(value_of(output));
  graph_.nodes.push_back(std::move(node));
}

void Recorder::check_no_overlap() const {
  const std::vector<bool> written = written_bindings(graph_);
  const auto start_of = [&](size_t i) {
    const Address at = bound_[i].address();
    return device_.memory().shares_host_memory() ? std::pair<void*, size_t>(at.pointer(), 0)
                                                 : std::pair(at.base, at.offset);
  };
  std::vector<size_t> order(bound_.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, start_of);
  for (auto early = order.begin(); early != order.end(); ++early) {
    for (auto late = early + 1; late != order.end() && overlap(bound_[*early], bound_[*late]); ++late) {
      if (written[*early] || written[*late]) fail("a tensor that is written shares memory with another operand");
    }
  }
}

SourceScope::SourceScope(const std::string& source)
    : ScopedValue(active_source, active_source + (active_source.empty() || source.empty() ? "" : "/") + source) {}

Tensor placeholder(const Shape& shape) { return {shape, DType::Float32, std::make_shared<Storage>()}; }

bool is_recording() { return active_recorder != nullptr; }

bool takes_composites(const Device& device) {
  return (!is_recording() || active_recorder->will_run) && backend_of(device).has_composites();
}

bool is_from_other_recording(const Tensor& tensor) {
  return tensor.is_symbolic() && (!is_recording() || tensor.storage().recording != active_recorder->number());
}

const Shard& current_shard() {
  static const Shard whole;
  return active_recorder != nullptr ? active_recorder->share() : whole;
}

Tensor part_of_mean(const Tensor& mean) {
  return current_shard().weight() == 1 ? mean : ops::map(mean * current_shard().weight());
}

Tensors emit(const Operation& operation, const Tensors& inputs, const std::vector<GraphValue>& results) {
  Tensors outputs;
  for (const GraphValue& result : results) {
    outputs.push_back(active_recorder != nullptr
                          ? active_recorder->tensor_of(active_recorder->graph().add_value(result.shape, result.dtype))
                          : Tensor::empty(inputs.front().device(), result.shape, result.dtype));
  }
  emit_into(operation, inputs, outputs);
  Tape::note(inputs, outputs, [&](Tape& tape, std::vector<bool> wanted) {
    return pullback_of(operation, {inputs, outputs, std::move(wanted), tape.saved()});
  });
  return outputs;
}

void emit_into(Operation operation, const Tensors& inputs, const Tensors& outputs) {
  for (const Tensor& output : outputs) {
    if (!output.is_symbolic()) output.storage().begin_write(output, is_recording());
  }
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
  backend_of(device).run_eagerly(graph, addresses);
}

}  // namespace tarn
