#include "tarn/step.hpp"

#include "graph/backend.hpp"
#include "graph/recorder.hpp"
#include "graph/rewrites.hpp"

namespace tarn {

struct Step::State {
  Tensors bound;
  Tensors outputs;
  std::vector<Address> addresses;
  std::shared_ptr<Storage> arena;
  std::unique_ptr<Plan> plan;

  Bindings bindings() const { return {addresses, {arena->base}}; }
};

Step::Step(const Device& device, const std::function<Tensors()>& body) : state_(std::make_unique<State>()) {
  Graph graph;
  graph.replayed = true;
  {
    Recorder recorder(graph, device);
    for (const Tensor& result : body()) state_->outputs.push_back(recorder.materialize(result));
    recorder.check_no_overlap();
    state_->bound = recorder.bound();
  }
  for (const Tensor& tensor : state_->bound) state_->addresses.push_back(tensor.address());
  drop_dead_work(graph);
  auto plan = backend_of(device).plan(std::move(graph));
  state_->arena = allocate_storage(device, plan->arena_bytes());
  state_->plan = std::move(plan);
}

Step::Step(Step&&) noexcept = default;
Step& Step::operator=(Step&&) noexcept = default;
Step::~Step() = default;

void Step::run() { state_->plan->run(state_->bindings()); }
const Tensors& Step::outputs() const { return state_->outputs; }
std::vector<KernelInfo> Step::kernels() const { return state_->plan->kernels(); }
std::vector<double> Step::profile() { return state_->plan->profile(state_->bindings()); }
size_t Step::arena_bytes() const { return state_->plan->arena_bytes(); }

}  // namespace tarn
