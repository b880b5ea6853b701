#pragma once

#include "tarn/step.hpp"

namespace tarn {

/// A computation that is planned for one shape of input, and runs from host memory to host memory.
class Pass {
 public:
  Pass(const Device& device, const Shape& input, const std::function<Tensors(const Tensor&)>& forward);

  const Shape& input_shape() const { return input_shape_; }
  const Shape& output_shape() const { return step_.outputs().front().shape(); }
  /// The device's memory that it holds.
  size_t bytes() const;

  /// Returns the first output.
  Array run(std::span<const float> input);
  /// Those of the last run.
  const Tensors& outputs() const { return step_.outputs(); }

 private:
  Shape input_shape_;
  /// As rows of values, so that the change to the device's layout is part of the plan.
  Tensor input_;
  Step step_;
};

}  // namespace tarn
