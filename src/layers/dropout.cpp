#include "tarn/layers.hpp"

namespace tarn {

void DropoutOptions::declare(Schema& schema) {
  schema.add("p", p, "The probability of zeroing a value").at_least(0).at_most(1);
}

void Dropout::on_build(const Shapes& /*inputs*/) { add_random_state(); }

Tensor Dropout::drop(const Tensor& values, const Tensor& uniform) const {
  const double p = options().p;
  return ops::map(where(uniform < p, 0, values * (p < 1 ? 1 / (1 - p) : 0)));
}

Tensor Dropout::on_forward(const Tensor& x, Frame& frame) {
  if (!frame.training() || options().p == 0) return x;
  frame.save({random_uniform(x.shape())});
  return drop(x, frame.saved());
}

Tensor Dropout::on_backward(const Tensor& grad, const Frame& frame) {
  return options().p == 0 ? grad : drop(grad, frame.saved());
}

}  // namespace tarn
