#pragma once

#include <string>

#include "tarn/layer.hpp"

namespace tarn {

struct GradientCheck {
  /// The largest difference from a numerical derivative, relative to the size of that tensor's gradient.
  double worst_error = 0;
  /// Where it is, such as "weight[3]".
  std::string worst_place;
  int64_t compared = 0;
  /// Points left out because the function has a kink there.
  int64_t kinks = 0;
};

/// Compares `backward` with finite differences, for random inputs of the given shapes and for every weight.
/// It builds the layer on `reference`, which must be the float64 reference device. Errors below 1e-6 are rounding.
GradientCheck check_gradients(Layer& layer, const Shapes& inputs, const Device& reference, uint64_t seed = 0);

}  // namespace tarn
