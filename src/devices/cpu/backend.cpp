#include <algorithm>

#include "devices/backend_entry.hpp"
#include "devices/cpu/kernels/kernels.hpp"
#include "devices/cpu/onednn/onednn.hpp"
#include "devices/cpu/plan.hpp"
#include "devices/cpu/simd/products.hpp"
#include "devices/host_backend.hpp"
#include "graph/rewrites.hpp"
#include "tensor/fail.hpp"
#include "tensor/stopwatch.hpp"

namespace tarn::cpu {
namespace {

void add_own_kernel(const Node& node, TaskList& list) {
  std::visit(
      [&](const auto& operation) {
        if constexpr (requires { add(operation, node, list); }) {
          add(operation, node, list);
        } else if (!add_onednn(node, list)) {
          refuse(list.graph, node, "cpu");
        }
      },
      node.operation);
}

class MultiplyAddJob : public ThreadPool::Job {
 public:
  explicit MultiplyAddJob(simd::Isa isa) : isa_(isa) {}

  size_t phases() const override { return 1; }
  void run(size_t /*phase*/, int64_t /*thread*/) const override { flops += simd::spin_multiply_adds(isa_, 5'000'000); }

  mutable std::atomic<double> flops{0};

 private:
  simd::Isa isa_;
};

class CpuBackend : public HostBackend {
 public:
  explicit CpuBackend(const DeviceOptions& options)
      : isa_(simd::choose_isa(options.isa, options.kernels == "vendor" ? "float32" : options.precision)),
        vendor_(options.kernels == "vendor"),
        fusion_(options.fusion),
        pool_(options.threads > 0 ? options.threads : available_cores()) {
    if (vendor_) require_onednn();
  }

  std::string description() const override {
    return fmt::format("cpu ({} thread{}, {}{}{})", pool_.size(), pool_.size() == 1 ? "" : "s", isa_.name,
                       isa_.rounds ? ", int16" : "", vendor_ ? ", oneDNN" : "");
  }

  bool shares_host_memory() const override { return true; }

  bool has_composites() const override { return fusion_ && !vendor_; }

  double measure_peak_flops() override {
    const MultiplyAddJob job(isa_);
    const Stopwatch stopwatch;
    pool_.run(job);
    return job.flops / stopwatch.seconds();
  }

  std::unique_ptr<Plan> plan(Graph graph) override {
    const auto is_long_norm = [&](const Node& node) {
      return has_long_sums(graph, node) &&
             (node.as<op::BatchNorm>() != nullptr || node.as<op::BatchNormGrad>() != nullptr);
    };
    if (!vendor_ || std::ranges::any_of(graph.nodes, is_long_norm)) lower_batch_norm(graph);
    if (fusion_) {
      fuse_rearranges(graph);
      fold_batch_norm(graph);
      shrink_around_max_pool(graph);
      const auto suits = [&](const Operation& fused, int64_t batch) {
        return !vendor_ && suits_fusion(fused, batch, pool_.size());
      };
      fuse_conv_pool(graph, suits);
      fuse_conv_relu(graph, suits);
      fuse_maps(graph);
      repeat_relu_test(graph);
    }
    const std::vector<ValueId> homes = fusion_ ? drop_plain_copies(graph) : std::vector<ValueId>();
    TaskList list(graph, isa_, pool_.size());
    for (const Node& node : graph.nodes) {
      // oneDNN adds up in plain float32.
      if (!vendor_ || has_long_sums(graph, node) || !add_onednn(node, list)) add_own_kernel(node, list);
    }
    for (Task& task : list.tasks) {
      for (Use& use : task.uses) use.buffer = use.buffer < homes.size() ? homes[use.buffer] : use.buffer;
    }
    return std::make_unique<ThreadedPlan>(make_schedule(std::move(list), fusion_), pool_, graph.replayed);
  }

 private:
  simd::Isa isa_;
  bool vendor_;
  bool fusion_;
  ThreadPool pool_;
};

}  // namespace
}  // namespace tarn::cpu

const tarn::BackendEntry tarn::kCpuEntry{
    [](const DeviceOptions& options) -> std::unique_ptr<Backend> { return std::make_unique<cpu::CpuBackend>(options); },
    [] {
      return std::vector<FoundDevice>{{{}, cpu::CpuBackend({}).description(), {}}};
    }};
