#pragma once

#include <optional>

#include "tarn/optimizer.hpp"
#include "tarn/step.hpp"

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

}  // namespace tarn
