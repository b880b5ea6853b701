#include <numeric>

#include "tarn/layers.hpp"
#include "tensor/fail.hpp"
#include "tensor/numbers.hpp"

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
  return options().p > 0 && frame.training() ? dropped(x, random_uniform(x.shape()), options().p) : x;
}

void ChannelDropout::on_build(const Shapes& /*inputs*/) { add_random_state(); }

Tensor ChannelDropout::on_forward(const Tensor& x, Frame& frame) {
  return options().p > 0 && frame.training() ? dropped(x, random_uniform(shrunk_from(x.shape(), 2)), options().p) : x;
}

void DropPath::on_build(const Shapes& /*inputs*/) { add_random_state(); }

Tensor DropPath::on_forward(const Tensor& x, Frame& frame) {
  return options().p > 0 && frame.training() ? dropped(x, random_uniform(shrunk_from(x.shape(), 1)), options().p) : x;
}

void BandDropoutOptions::declare(Schema& schema) {
  schema.add("dim", dim, "The axis. In a spectrogram, 2 is the frequencies and 3 the time")
      .at_least(1)
      .below(Shape::kMaxRank);
  schema.add("share", share, "The most of the axis that a band covers").at_least(0).at_most(1);
  schema.add("count", count, "The bands in each sample").at_least(1).at_most(16);
}

void BandDropout::on_build(const Shapes& inputs) {
  if (options().dim >= inputs.front().rank()) fail("the shape {} has no axis {}", inputs.front().str(), options().dim);
  add_random_state();
}

Tensor BandDropout::on_forward(const Tensor& x, Frame& frame) {
  if (!frame.training()) return x;
  const auto axis = static_cast<int>(options().dim);
  const auto size = static_cast<double>(x.shape()[axis]);
  std::vector<float> middles(to_size(x.shape()[axis]));
  std::iota(middles.begin(), middles.end(), 0.5F);
  const Tensor at(device(), Array(shrunk_from(x.shape(), 0).with(axis, x.shape()[axis]), middles));
  Tensor kept;
  for (int64_t band = 0; band < options().count; ++band) {
    const Expr width = random_uniform(shrunk_from(x.shape(), 1)) * (options().share * size);
    const Expr first = random_uniform(shrunk_from(x.shape(), 1)) * (size - width);
    kept = ops::map(where((at > first) * (at < first + width), 0, kept ? Expr(kept) : Expr(1)));
  }
  return ops::map(x * kept);
}

}  // namespace tarn
