#pragma once

#include "tarn/layer.hpp"

namespace tarn {

/// A model or a block as plain C++. Make its layers with `add`, override one of the three functions below, and call
/// it as `module(x)`. Names, seeds, the mode, gradients and the model file follow.
class Module : public Layer {
 public:
  Module();
  ~Module() override;

  virtual Tensor forward(const Tensor& x);
  virtual Tensor forward(const Tensor& x, const Tensor& y);
  /// For more inputs, or several outputs. A call gives the first output, and `outputs` all of them.
  virtual NamedTensors forward_all(const Tensors& inputs);

  std::string type() const override { return "module"; }
  std::vector<std::string> output_names() const override { return output_names_; }
  /// A loss of the output scores only the first.
  std::vector<double> loss_weights() const override;

 protected:
  /// Throws if nothing has said which mode the module is in.
  bool training();

 private:
  Tensors on_forward_all(const Tensors& inputs, Frame& frame) final;

  std::vector<std::string> output_names_{"output"};
};

/// A module with an options struct, which can be registered for configurations.
template <class Self, class Options = NoOptions>
using ModuleWith = LayerWith<Self, Options, Module>;

}  // namespace tarn
