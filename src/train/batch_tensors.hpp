#pragma once

#include "tarn/layer.hpp"
#include "tarn/loss.hpp"

namespace tarn {

/// A batch as `[N, values]`: the host then copies it as it is, and the device moves the channels.
inline Tensor make_input(const Layer& model, const Shape& input) {
  return Tensor::full(model.device(), {input.batch(), input.sample().elements()}, 0);
}

inline Tensor make_target(Layer& model, const Loss& loss, const Shape& input) {
  if (loss.takes_classes()) return Tensor::full(model.device(), {input.batch()}, 0, DType::Int32);
  return Tensor::full(model.device(), model.build(input, model.device()), 0);
}

}  // namespace tarn
