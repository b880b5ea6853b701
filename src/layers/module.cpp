#include "tarn/module.hpp"

#include "layers/built_in.hpp"
#include "layers/layer_call.hpp"
#include "tensor/fail.hpp"

namespace tarn {

Module::Module() = default;
Module::~Module() = default;

Tensor Module::forward(const Tensor& /*x*/) { fail("has no `Tensor forward(const Tensor&) override` for one input"); }

Tensor Module::forward(const Tensor& /*x*/, const Tensor& /*y*/) {
  fail("has no `Tensor forward(const Tensor&, const Tensor&) override` for two inputs");
}

NamedTensors Module::forward_all(const Tensors& inputs) {
  if (inputs.size() > 2) fail("has no forward_all() for {} inputs", inputs.size());
  return {{"output", inputs.size() == 1 ? forward(inputs[0]) : forward(inputs[0], inputs[1])}};
}

std::vector<double> Module::loss_weights() const {
  std::vector<double> weights{1};
  weights.resize(output_names_.size());
  return weights;
}

bool Module::training() { return decided(LayerCall(*this, std::nullopt).mode()) == Mode::Training; }

Tensors Module::on_forward_all(const Tensors& inputs, Frame& /*frame*/) {
  const NamedTensors results = forward_all(split_inputs(inputs, input_samples()));
  output_names_ = results.names();
  return results.tensors();
}

}  // namespace tarn
