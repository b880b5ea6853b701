#include "tarn/split_step.hpp"

#include <algorithm>
#include <map>

#include "graph/backend.hpp"
#include "graph/recorder.hpp"
#include "graph/rewrites.hpp"
#include "graph/uses.hpp"
#include "tensor/fail.hpp"
#include "tensor/numbers.hpp"

namespace tarn {
namespace {

using SplitOperands = std::vector<SplitStep::Operand>;

/// The walk through the caller's memory that meets the elements in Tarn's order.
Walk walk_through(const SplitStep::Operand& operand, const Shape& shape) {
  if (std::ssize(operand.strides) != shape.rank()) fail("\"{}\" needs the strides of {}", operand.name, shape.str());
  Walk walk;
  for (const int axis : axes_in_memory(shape)) walk.push_back({shape[axis], operand.strides[to_size(axis)]});
  Walk sorted = walk = shortened(walk);
  std::ranges::sort(sorted, std::greater(), &Stride::step);
  if (!is_straight(shortened(sorted))) fail("the strides of \"{}\" leave gaps, or overlap", operand.name);
  return walk;
}

/// Records both passes between copies from and to the caller's layouts. The plan drops those that change nothing.
class SplitRecording {
 public:
  SplitRecording(Network& network, const Device& device, const SplitOperands& parameters, const SplitOperands& outputs)
      : recorder_(graph, device) {
    recorder_.will_run = true;
    const Tensors weights = pair_up(network, parameters);
    const Tensors start{Tensor::empty(device, {1, 1})};
    const bool learns = std::ranges::any_of(parameters, &SplitStep::Operand::has_grad);
    network.train();
    const Tensors results = learns ? network.forward_all(start) : network.call(start);
    slots = parameters.size();
    for (size_t i = 0; i < outputs.size(); ++i) give(results.at(i), outputs[i], Half::First);
    if (learns) go_back(network, results, outputs);
    for (size_t i = 0; i < parameters.size(); ++i) {
      if (!parameters[i].has_grad) continue;
      const Tensor& grad = weights[i].storage().parameter->grad;
      give(grad ? grad : Tensor::full(device, weights[i].shape(), 0), parameters[i], Half::Second);
    }
    bind(weights, parameters);
    drop_dead_work(graph);
  }

  Graph graph;
  /// The caller's tensors come first among the bindings, and then these.
  size_t slots = 0;
  Tensors constants;

 private:
  static Tensors pair_up(Network& network, const SplitOperands& parameters) {
    std::map<std::string, Parameter*> named;
    for (const auto& [name, parameter] : network.parameters()) named[name] = parameter;
    Tensors weights;
    for (const SplitStep::Operand& operand : parameters) {
      if (!named.contains(operand.name)) fail("the network has no parameter \"{}\"", operand.name);
      if (operand.has_grad && !named.at(operand.name)->is_learned())
        fail("\"{}\" is not learned, so it has no gradient", operand.name);
      weights.push_back(named.at(operand.name)->value);
    }
    return weights;
  }

  ValueId add_slot(const Shape& shape, size_t slot, Half half) {
    const ValueId value = graph.add_value(shape);
    graph.values[value].half = half;
    slot_of_[value] = slot;
    return value;
  }

  void give(const Tensor& result, const SplitStep::Operand& operand, Half half) {
    const op::Rearrange copy{inverse_of(walk_through(operand, result.shape()))};
    graph.nodes.push_back({copy, {recorder_.value_of(result)}, {add_slot(result.shape(), slots++, half)}});
  }

  void go_back(Network& network, const Tensors& results, const SplitOperands& outputs) {
    Tensors grads(outputs.size());
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (!outputs[i].has_grad) continue;
      const Shape& shape = results[i].shape();
      grads[i] = recorder_.symbol_like(results[i]);
      graph.nodes.push_back({op::Rearrange{walk_through(outputs[i], shape)},
                             {add_slot(shape, slots++, Half::Second)},
                             {recorder_.value_of(grads[i])}});
    }
    network.backward_from(grads);
  }

  /// A parameter is copied just before its first use. Statistics are updated where they lie.
  void bind(const Tensors& weights, const SplitOperands& parameters) {
    std::vector<ValueId> values;
    for (const Tensor& weight : weights) values.push_back(recorder_.value_of(weight));
    const Uses uses(graph);
    std::multimap<size_t, Node> copies;
    for (size_t i = 0; i < weights.size(); ++i) {
      const Walk walk = walk_through(parameters[i], weights[i].shape());
      const std::vector<size_t> readers = uses.readers(values[i]);
      graph.values[values[i]].binding.reset();
      if (is_straight(walk) && !parameters[i].is_fleeting) {
        slot_of_[values[i]] = i;
      } else if (uses.writer(values[i], graph.nodes.size())) {
        fail("\"{}\" is updated in place, so it needs Tarn's layout and must last", parameters[i].name);
      } else if (!readers.empty()) {
        const ValueId source = add_slot(weights[i].shape(), i, parameters[i].is_fleeting ? Half::First : Half::Both);
        copies.emplace(readers.front(), Node{op::Rearrange{walk}, {source}, {values[i]}});
      }
    }
    for (auto copy = copies.rbegin(); copy != copies.rend(); ++copy)
      graph.nodes.insert(graph.nodes.begin() + static_cast<ptrdiff_t>(copy->first), copy->second);
    for (GraphValue& value : graph.values) {
      if (!value.binding) continue;
      constants.push_back(recorder_.bound()[*value.binding]);
      value.binding = slots + constants.size() - 1;
    }
    for (const auto& [value, slot] : slot_of_) graph.values[value].binding = slot;
  }

  Recorder recorder_;
  std::map<ValueId, size_t> slot_of_;
};

}  // namespace

struct SplitStep::State {
  Device device;
  size_t parameters;
  size_t outputs;
  size_t slots = 0;
  Tensors constants{};
  std::unique_ptr<Plan> plan{};

  void run(Half half, std::span<void* const> memory, void* arena, const ThreadTeam& team) const {
    const size_t skipped = half == Half::First ? 0 : outputs;
    const size_t expected = half == Half::First ? parameters + outputs : slots - outputs;
    if (memory.size() != expected) fail("this pass takes {} tensors, got {}", expected, memory.size());
    std::vector<Address> addresses(slots);
    for (size_t i = 0; i < memory.size(); ++i) addresses[i < parameters ? i : i + skipped] = {memory[i]};
    for (const Tensor& constant : constants) addresses.push_back(constant.address());
    plan->run({.tensors = addresses, .arena = {arena}, .half = half, .team = team ? &team : nullptr});
  }
};

SplitStep::SplitStep(Network& network, const SplitOperands& parameters, const SplitOperands& outputs)
    : state_(std::make_unique<State>(State{network.device(), parameters.size(), outputs.size()})) {
  if (!network.is_built()) fail("call build() before using the network");
  const Device& device = network.device();
  if (!device.memory().shares_host_memory())
    fail("{} cannot work on the caller's memory. Use the cpu device.", device.description());
  Graph graph;
  {
    SplitRecording recording(network, device, parameters, outputs);
    std::tie(graph, state_->slots, state_->constants) = std::tie(recording.graph, recording.slots, recording.constants);
  }
  graph.replayed = true;
  state_->plan = backend_of(device).plan(std::move(graph));
}

SplitStep::~SplitStep() = default;

size_t SplitStep::arena_bytes() const { return state_->plan->arena_bytes(); }

void SplitStep::forward(std::span<void* const> memory, void* arena, const ThreadTeam& team) const {
  state_->run(Half::First, memory, arena, team);
}

void SplitStep::backward(std::span<void* const> memory, void* arena, const ThreadTeam& team) const {
  state_->run(Half::Second, memory, arena, team);
}

}  // namespace tarn
