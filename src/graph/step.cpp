#include "tarn/step.hpp"

#include <utility>

#include "graph/backend.hpp"
#include "graph/recorder.hpp"
#include "graph/recording.hpp"
#include "graph/rewrites.hpp"
#include "graph/sharing.hpp"
#include "tensor/fail.hpp"

namespace tarn {

struct Step::State {
  Device device;
  Shard share;
  RecordedCall call;
  Tensors carried{};
  std::vector<Address> addresses{};
  std::shared_ptr<Storage> arena{};
  std::unique_ptr<Plan> plan{};

  Tensors written{};
  std::vector<const Storage*> steady{};
  /// The writes to the steady tensors, all counted together, at the last run.
  std::optional<uint64_t> steady_writes{};

  void sort_bound_tensors(Graph& graph) {
    const std::vector<bool> writes = written_bindings(graph);
    for (GraphValue& value : graph.values) {
      if (!value.binding) continue;
      const Storage& storage = call.bound[*value.binding].storage();
      const bool is_written = writes[*value.binding];
      value.steady = storage.parameter != nullptr && !is_written;
      if (is_written) written.push_back(call.bound[*value.binding]);
      if (value.steady) steady.push_back(&storage);
    }
  }

  Bindings begin_run() {
    if (is_recording()) fail("a Step cannot run inside another's function. Call its own function there.");
    uint64_t writes = 0;
    for (const Storage* storage : steady) writes += storage->writes;
    for (const Tensor& tensor : written) tensor.storage().begin_write(tensor);
    return {addresses, {arena->base}, std::exchange(steady_writes, writes) == writes};
  }
};

Step::Step(const Device& device, const std::function<Tensors()>& body, const Shard& share) {
  const RecordedCall first(device, body, share);
  state_ = std::make_unique<State>(State{device, share, {device, body, share}});
  state_->carried = check_repeats(first, state_->call);
  for (const Tensor& tensor : state_->call.bound) state_->addresses.push_back(tensor.address());
  Graph graph = state_->call.graph;
  graph.replayed = true;
  if (share.processes != nullptr) {
    if (share.sync_batch_norm) lower_batch_norm(graph, share);
    start_exchanges_early(graph);
  }
  state_->sort_bound_tensors(graph);
  auto plan = backend_of(device).plan(std::move(graph));
  state_->arena = allocate_storage(device, plan->arena_bytes());
  state_->plan = std::move(plan);
}

Step::Step(Step&&) noexcept = default;
Step& Step::operator=(Step&&) noexcept = default;
Step::~Step() = default;

void Step::run() { state_->plan->run(state_->begin_run()); }
const Tensors& Step::outputs() const { return state_->call.outputs; }
const Tensors& Step::state() const { return state_->carried; }
void Step::check(const std::function<Tensors()>& body) const {
  check_repeats(state_->call, {state_->device, body, state_->share});
}
std::vector<KernelInfo> Step::kernels() const { return state_->plan->kernels(); }
std::vector<double> Step::profile() { return state_->plan->profile(state_->begin_run()); }
WorkSharing Step::work_sharing() const { return state_->plan->work_sharing(); }
size_t Step::arena_bytes() const { return state_->plan->arena_bytes(); }

}  // namespace tarn
