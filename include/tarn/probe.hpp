#pragma once

#include "tarn/layer.hpp"

namespace tarn {

/// While it lives, it keeps what a layer gave last, and the gradient of that. Inside an objective the output is on the
/// tape, so a loss can use it.
class Probe {
 public:
  explicit Probe(Layer& layer);

  /// These throw if there is none yet.
  const Tensor& output() const;
  const Tensor& grad() const;

 private:
  std::shared_ptr<ProbeState> state_;
};

/// The objective's gradient with respect to the probed output. No weight's `grad` changes.
Tensor grad(const Probe& probe, const Objective& objective);

}  // namespace tarn
