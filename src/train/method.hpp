#pragma once

#include "tarn/trainer.hpp"

namespace tarn {

/// What a Trainer was given.
struct TrainingMethod {
  /// Whether the program's own code runs the model.
  bool is_own() const { return own_loss != nullptr || own_step != nullptr; }

  Layer& model;
  Device device;
  /// Empty with a step of the program's own.
  std::optional<OptimizerOptions> optimizer{};
  /// Empty where the task's default serves, for testing alone.
  std::optional<LossOptions> loss{};
  BatchLoss own_loss{};
  std::vector<Optimizer*> own_optimizers{};
  BatchStep own_step{};
};

/// The `[predict]` of a model that is trained so. Without mirrored samples, left and right may be different classes.
Setting kept_predict(const FitOptions& options);

/// While it lives, a model trains, but for the layers whose mode was set apart from the model's.
class TrainingScope {
 public:
  explicit TrainingScope(Layer& model) {
    const std::optional<Mode> whole = model.mode();
    before_.emplace_back(&model, whole);
    for (Layer* layer : model.descendants()) before_.emplace_back(layer, layer->mode());
    for (const auto& [layer, own] : before_) layer->set_mode(own == whole ? Mode::Training : own);
  }
  TrainingScope(const TrainingScope&) = delete;
  TrainingScope& operator=(const TrainingScope&) = delete;
  ~TrainingScope() {
    for (const auto& [layer, own] : before_) layer->set_mode(own);
  }

 private:
  std::vector<std::pair<Layer*, std::optional<Mode>>> before_;
};

/// For recording: runs `update`, which trains the model and gives means over its rows, such as the loss. Returns this
/// process's parts of those.
Tensors whole_update(Layer& model, const std::function<Tensors()>& update);

}  // namespace tarn
