#include "graph/recording.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "graph/recorder.hpp"
#include "graph/rewrites.hpp"
#include "tensor/fail.hpp"

namespace tarn {
namespace {

/// Pairs the values of two calls, as their nodes are compared in order.
class Comparison {
 public:
  Comparison(const RecordedCall& first, const RecordedCall& second) : first_(first), second_(second) {}

  void compare(const Node& a, const Node& b) {
    node_ = &b;
    const bool is_alike =
        a.as<op::Exchange>() != nullptr ? b.as<op::Exchange>() != nullptr : a.operation == b.operation;
    if (!is_alike || a.inputs.size() != b.inputs.size() || a.outputs.size() != b.outputs.size()) refuse_other_work();
    for (size_t i = 0; i < a.inputs.size(); ++i) pair(a.inputs[i], b.inputs[i], false);
    for (size_t i = 0; i < a.outputs.size(); ++i) pair(a.outputs[i], b.outputs[i], true);
  }

  [[noreturn]] void refuse_other_work() const {
    refuse("does other work",
           "Keep a number that changes in a tensor, choose with where(), and call clear_grads() on "
           "gradients from before the step.");
  }

  Tensors state;

 private:
  [[noreturn]] void refuse(std::string_view fault, std::string_view advice) const {
    const std::string place = node_ == nullptr ? ""
                                               : fmt::format(" (at {}{}{})", name_of(node_->operation),
                                                             node_->source.empty() ? "" : " of ", node_->source);
    fail("a recorded function {} when it is called again{}, and a replay cannot repeat that. {}", fault, place, advice);
  }

  static Tensor tensor_of(const RecordedCall& call, ValueId value) {
    const std::optional<size_t> binding = call.graph.values[value].binding;
    return binding ? call.bound[*binding] : Tensor();
  }

  void pair(ValueId a, ValueId b, bool is_written) {
    const auto [known, is_new] = partners_.try_emplace(b, a);
    if (known->second != a || first_.graph.values[a].shape != second_.graph.values[b].shape) refuse_other_work();
    const Tensor earlier = tensor_of(first_, a);
    const Tensor later = tensor_of(second_, b);
    if (earlier.is(later)) {
      if (later && is_written && written_.insert(b).second) state.push_back(later);
      return;
    }
    check_are_own(earlier, later);
    if (is_written && constants_.contains(b))
      refuse("starts a changing tensor afresh",
             "Make a Random, or any tensor that keeps a state, outside the function.");
    if (!is_new || is_written) return;
    constants_.insert(b);
    if (earlier.read() != later.read())
      refuse("takes other values from the host", "Write them to a tensor between the runs, or use Random.");
  }

  /// Tensors may differ between the calls only if each call made its own.
  void check_are_own(const Tensor& earlier, const Tensor& later) const {
    if (!earlier || !later) refuse_other_work();
    if (later.storage().number < second_.first_storage || earlier.storage().number < first_.first_storage)
      refuse("uses another tensor",
             "Keep each handle as it is, and change values with assign(). Call clear_grads() on "
             "gradients from before the step.");
  }

  const RecordedCall& first_;
  const RecordedCall& second_;
  const Node* node_ = nullptr;
  std::map<ValueId, ValueId> partners_;
  std::set<ValueId> written_;
  std::set<ValueId> constants_;
};

}  // namespace

RecordedCall::RecordedCall(const Device& device, const std::function<Tensors()>& body, const Shard& share) {
  {
    Recorder recorder(graph, device, share);
    recorder.will_run = true;
    const HostFence fence(true);
    for (const Tensor& result : body()) outputs.push_back(recorder.materialize(result));
    recorder.check_no_overlap();
    bound = recorder.bound();
  }
  drop_dead_work(graph);
}

Tensors check_repeats(const RecordedCall& first, const RecordedCall& second) {
  Comparison comparison(first, second);
  const size_t nodes = std::min(first.graph.nodes.size(), second.graph.nodes.size());
  for (size_t i = 0; i < nodes; ++i) comparison.compare(first.graph.nodes[i], second.graph.nodes[i]);
  if (first.graph.nodes.size() != second.graph.nodes.size() || first.outputs.size() != second.outputs.size())
    comparison.refuse_other_work();
  return std::move(comparison.state);
}

}  // namespace tarn
