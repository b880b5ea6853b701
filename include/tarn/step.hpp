#pragma once

#include <concepts>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "tarn/processes.hpp"
#include "tarn/tensor.hpp"

namespace tarn {

/// One kernel of a planned step.
struct KernelInfo {
  /// The layer, or other part of the step, that asked for it.
  std::string source;
  std::string operation;
  /// Whose code runs, for example "tarn winograd" or "onednn".
  std::string provider;
  /// The arithmetic of the plain, dense form of the operation.
  double flops = 0;
  /// The size of its inputs and outputs.
  double bytes = 0;
  /// Whether its products round their factors, as `device.precision` allows.
  bool rounds = false;
};

/// How a plan shares its work among the threads of a CPU, by an estimate from arithmetic and traffic.
struct WorkSharing {
  int64_t barriers = 0;
  /// The busiest thread's work over the mean.
  double busiest = 1;
  /// The same if each barrier makes all wait for the last.
  double with_waiting = 1;
};

/// Another library's threads. A call does `work(phase, share)` for each of `shares` shares, with a barrier after each
/// of `phases` phases. `work` does not throw.
using ThreadTeam = std::function<void(size_t phases, int64_t shares, const std::function<void(size_t, int64_t)>& work)>;

/// A computation that is recorded once, planned as a whole and then replayed without allocating.
///
/// Tensors that the computation reads from outside are bound by reference: write new values into them between runs.
class Step {
 public:
  /// Records the operations that `body` calls; nothing is computed. The tensors it returns become `outputs()`.
  /// A run means the same as a call: `body` is called twice, and this throws if the second call differs.
  /// With a `share`, batch norm, random numbers and losses work as if on the whole batch.
  Step(const Device& device, const std::function<Tensors()>& body, const Shard& share = {});
  /// For a function that returns one tensor, or none.
  template <std::invocable Body>
  requires(!std::convertible_to<std::invoke_result_t<Body&>, Tensors>)
      Step(const Device& device, Body body, const Shard& share = {})
      : Step(
            device,
            [&]() -> Tensors {
              if constexpr (std::is_void_v<std::invoke_result_t<Body&>>) {
                return body(), Tensors();
              } else {
                return {Tensor(body())};
              }
            },
            share) {}
  Step(Step&&) noexcept;
  Step& operator=(Step&&) noexcept;
  ~Step();

  /// Runs the step. On a GPU it returns before the work is done; reading a tensor waits.
  void run();
  /// The tensors that each run overwrites with its results.
  const Tensors& outputs() const;
  const Tensor& output() const { return outputs().at(0); }
  /// The tensors from outside that a run changes, such as weights and momenta.
  const Tensors& state() const;

  /// Records `body` once more, and throws unless that is still what a run does.
  void check(const std::function<Tensors()>& body) const;

  /// The kernels in the order they run.
  std::vector<KernelInfo> kernels() const;
  /// Runs the step once and returns the seconds spent in each of `kernels()`.
  std::vector<double> profile();
  /// The memory that holds all intermediate values.
  size_t arena_bytes() const;
  /// No barriers, on a device that has no threads of Tarn's.
  WorkSharing work_sharing() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace tarn
