#include "tarn/probe.hpp"

#include "layers/layer_call.hpp"
#include "tensor/fail.hpp"

namespace tarn {

Probe::Probe(Layer& layer) : state_(std::make_shared<ProbeState>()) {
  std::erase_if(layer.probes_, [](const auto& probe) { return probe.expired(); });
  layer.probes_.push_back(state_);
}

const Tensor& Probe::output() const {
  if (!state_->output) fail("the probed layer has not run since the probe was made");
  return state_->output;
}

const Tensor& Probe::grad() const {
  if (!state_->grad) fail("no gradient has reached the probed layer since it last ran");
  return state_->grad;
}

Tensor grad(const Probe& probe, const Objective& objective) {
  grad(Tensors(), objective);
  return off_tape(probe.grad());
}

}  // namespace tarn
