#include "tarn/layers.hpp"

namespace tarn {
namespace {

Tensor dropped(const Tensor& x, const Tensor& uniform, double p) {
  return ops::map(where(uniform < p, 0, x * (p < 1 ? 1 / (1 - p) : 0)));
}

/// A shape with its axes from `first` on at size 1.
Shape shrunk_from(Shape shape, int first) {
  for (int axis = first; axis < shape.rank(); ++axis) shape = shape.with(axis, 1);
  return shape;
}

}  // namespace

void DropoutOptions::declare(Schema& schema) {
  schema.add("p", p, "The probability of zeroing").at_least(0).at_most(1);
}

void Dropout::on_build(const Shapes& /*inputs*/) { add_random_state(); }

Tensor Dropout::on_forward(const Tensor& x, Frame& frame) {
  return frame.training() && options().p > 0 ? dropped(x, random_uniform(x.shape()), options().p) : x;
}

void ChannelDropout::on_build(const Shapes& /*inputs*/) { add_random_state(); }

Tensor ChannelDropout::on_forward(const Tensor& x, Frame& frame) {
  return frame.training() && options().p > 0 ? dropped(x, random_uniform(shrunk_from(x.shape(), 2)), options().p) : x;
}

void DropPath::on_build(const Shapes& /*inputs*/) { add_random_state(); }

Tensor DropPath::on_forward(const Tensor& x, Frame& frame) {
  return frame.training() && options().p > 0 ? dropped(x, random_uniform(shrunk_from(x.shape(), 1)), options().p) : x;
}

}  // namespace tarn
