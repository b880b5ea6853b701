#pragma once

#include <list>

#include "tarn/step.hpp"

namespace tarn {

/// A computation that runs from host memory to host memory, with the plans for its latest shapes of input.
class Pass {
 public:
  Pass(Device device, std::function<Tensors(const Tensor&)> forward)
      : device_(std::move(device)), forward_(std::move(forward)) {}

  /// Plans for an input of this shape, and returns the outputs that it will fill.
  const Tensors& prepare(const Shape& shape);
  const Tensors& run(const Shape& shape, std::span<const float> input);

 private:
  struct Plan {
    Shape shape;
    /// As rows of values, so that the change to the device's layout is part of the plan.
    Tensor input;
    Step step;
  };

  Device device_;
  std::function<Tensors(const Tensor&)> forward_;
  /// The last used first.
  std::list<Plan> plans_;
};

}  // namespace tarn
