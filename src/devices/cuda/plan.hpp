#pragma once

#include "devices/cuda/stream.hpp"
#include "graph/serial_plan.hpp"

namespace tarn::cuda {

/// Launches an eager graph kernel by kernel, and a Step as one CUDA graph in which independent kernels overlap.
class StreamPlan : public SerialPlan {
 public:
  StreamPlan(Backend& backend, Stream& stream, const Graph& graph,
             const std::function<Kernel(const Graph&, const Node&)>& prepare);

  void run(const Bindings& bindings) override;
  /// Times the kernels one after the other, on the GPU's clock.
  std::vector<double> profile(const Bindings& bindings) override;

 private:
  using Executable = Owned<cudaGraphExec_t, cudaGraphExecDestroy>;
  using Queue = std::function<void(const Bindings&)>;

  /// Calls `queue` with tensors that start on `kTensorAlignment`.
  void with_aligned(const Bindings& bindings, const Queue& queue);
  /// Records, without running it, the work that `queue` puts on the stream.
  Executable capture(const std::function<void()>& queue);
  /// Launches each kernel into a capture, after only those earlier ones whose memory it shares.
  void launch_branching(const Bindings& bindings);

  Stream& stream_;
  /// An exchange waits for the device, which a capture forbids.
  bool can_capture_;
  /// Stand-ins for misaligned views, by binding.
  std::vector<Buffer> aligned_copies_;
  /// The libraries set themselves up in their first call, which a capture would forbid.
  bool has_run_ = false;
  Executable executable_;
};

}  // namespace tarn::cuda
