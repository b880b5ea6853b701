#pragma once

#include "tarn/loss.hpp"
#include "tarn/optimizer.hpp"
#include "tarn/step.hpp"

namespace tarn {

/// The sum of `loss` over a model's outputs, each times its entry of `loss_weights`.
Tensor total_loss(const Layer& model, const Tensors& outputs, const std::function<Tensor(const Tensor& output)>& loss);

/// One update (forward, loss, backward, optimizer) recorded for one batch size. The Trainer runs this very plan,
/// behind its augmentation.
class TrainingStep {
 public:
  /// `model` must be built. `input` is the shape of a batch, or with a `share`, of this process's rows.
  TrainingStep(Layer& model, const Loss& loss, Optimizer& optimizer, const Shape& input, const Shard& share = {});

  /// The batch to fill before `run`: `[N, values]`, with each sample channels first.
  const Tensor& input() const { return input_; }
  /// Its int32 classes, `[N]` or with the output's positions, or for the other losses a tensor like the output.
  const Tensor& target() const { return target_; }
  /// The loss of the last run; with a share, this process's part of it.
  const Tensor& loss() const { return step_.outputs().front(); }

  void run() { step_.run(); }
  Step& plan() { return step_; }

 private:
  Tensor input_;
  Tensor target_;
  Step step_;
};

}  // namespace tarn
