#pragma once

#include <string>

#include "tarn/tensor.hpp"

namespace tarn {

/// A tensor that belongs to a layer.
struct Parameter {
  enum class Role : uint8_t {
    /// Learned by the optimizer.
    Weight,
    /// Updated by the layer itself, such as a running mean.
    Statistic,
    /// State of the run, which a model file does not hold.
    Counter,
    /// What the layer has kept of the samples. Unlike a statistic, it is never averaged.
    Memory,
  };

  /// Adds to `grad`.
  void accumulate(const Tensor& gradient);
  bool is_learned() const { return role == Role::Weight && !frozen; }

  std::string name;
  Role role = Role::Weight;
  Tensor value;
  /// The sum of the gradients since the last optimizer step; no tensor if there were none.
  Tensor grad;
  /// Whether training leaves it as it is.
  bool frozen = false;
};

/// A parameter under its full name, such as "conv1.weight".
struct NamedParameter {
  std::string name;
  Parameter* parameter;
};

}  // namespace tarn
