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

/// While it lives, a model is in this mode. For training, the layers whose mode was set apart from the model's keep
/// theirs.
class ModeScope {
 public:
  ModeScope(Layer& model, Mode mode) {
    const std::optional<Mode> whole = model.mode();
    before_.emplace_back(&model, whole);
    for (Layer* layer : model.descendants()) before_.emplace_back(layer, layer->mode());
    for (const auto& [layer, own] : before_)
      layer->set_mode(own == whole || !own || mode == Mode::Inference ? mode : own);
  }
  ModeScope(const ModeScope&) = delete;
  ModeScope& operator=(const ModeScope&) = delete;
  ~ModeScope() {
    for (const auto& [layer, own] : before_) layer->set_mode(own);
  }

 private:
  std::vector<std::pair<Layer*, std::optional<Mode>>> before_;
};

}  // namespace tarn
