#pragma once

#include <map>

#include "tarn/step.hpp"
#include "tensor/stopwatch.hpp"
#include "train/checkpoint.hpp"
#include "train/feed.hpp"
#include "train/method.hpp"
#include "train/sampler.hpp"

namespace tarn {

/// Adds up the gradients of several batches, for one step of an optimizer.
class GradientSum {
 public:
  GradientSum(Layer& model, const Device& device, Optimizer& optimizer);

  /// For recording: takes the model's gradients into the sum.
  void add();
  /// Says how much the next batch weighs, and whether it starts a new sum.
  void weigh(double share, bool is_first);
  /// Plans `apply`, once `add` has been recorded.
  void prepare();
  void apply() { step_.value().run(); }

 private:
  Layer& model_;
  Optimizer& optimizer_;
  Tensor share_;
  Tensor keeps_;
  std::map<Parameter*, Tensor> sums_;
  std::optional<Step> step_;
};

/// Throws Diverged if `value` is not finite.
void check_finite(const std::string& what, double value, int64_t step);

/// Runs training steps. Their losses wait on the device, so that the host need not wait for each.
class Updater {
 public:
  /// Plans the first step now, so that its faults show before anything is changed.
  /// `optimizer` is null if the method has a step of its own.
  Updater(const TrainingMethod& method, Optimizer* optimizer, const Batcher& batcher, const Sampler& sampler,
          const Loss& loss);

  /// The tensors that a program's own code changes, beside the model's and that optimizer's.
  const Tensors& own_state() const { return own_state_; }

  bool learns_weights() const { return method_.is_own() || batcher_.job().spec.type.learns_weights; }

  /// Runs the step with this number, from 0, and returns how many samples it had.
  int64_t update(int64_t step, const std::function<Batch&()>& next_batch);

  /// Whether it is time to call `take_losses`. With several processes, which must agree on that, it always is.
  bool losses_are_due() const;
  /// Adds the waiting losses to `epoch`, and returns their own mean. Throws if one is not finite.
  double take_losses(LossTotal& epoch);
  /// What a step of the program's own had returned when the losses were last taken.
  const std::map<std::string, double>& figures() const { return figures_; }

 private:
  static constexpr int64_t kMaxWaiting = 64;

  struct Plan {
    Feed feed;
    Step step;
  };
  struct Waiting {
    Shard share;
    int64_t step;
  };

  Plan& plan_for(const Shard& share);
  NamedTensors train_on(const Feed& feed);
  Tensors record(const Feed& feed);
  void find_own_state(const Step& step);

  const TrainingMethod& method_;
  Optimizer* optimizer_;
  const Batcher& batcher_;
  const Sampler& sampler_;
  const Loss& loss_;
  /// If a step has several batches.
  std::optional<GradientSum> sum_;
  /// By the size of the whole batch: the full one, and the last of an epoch.
  std::map<int64_t, Plan> plans_;
  Tensors own_state_;
  std::vector<std::string> figure_names_;
  std::map<std::string, double> figures_;
  Tensor losses_;
  std::vector<Waiting> waiting_;
  Stopwatch since_taken_;
};

}  // namespace tarn
