// The layers that change the spatial size.

#include "layers/spatial.hpp"

namespace tarn {
namespace {

/// `[N, C, blocks..., positions...]` and `[N, C, (positions, blocks)...]` hold the same values, in the order of the two
/// sides of a pixel shuffle.
struct Shuffle {
  Shuffle(const Shape& small, int64_t factor) : shallow(small), apart{small[0], small[1]}, order{0, 1} {
    const int axes = small.rank() - 2;
    for (int axis = 0; axis < axes; ++axis) {
      if (apart[1] % factor != 0) fail("the factor {} along each axis must divide the {} channels", factor, small[1]);
      apart[1] /= factor;
      apart.push_back(factor);
      order.insert(order.end(), {2 + axes + axis, 2 + axis});
      shallow = shallow.with(1, apart[1]).with(2 + axis, small[2 + axis] * factor);
    }
    apart.insert(apart.end(), small.begin() + 2, small.end());
  }

  Shape shallow;
  std::vector<int64_t> apart;
  ops::Axes order;
};

}  // namespace

ops::Axes spatial_axes(const Tensor& x) {
  ops::Axes axes = ops::cell_axes(x);
  if (axes.empty() || axes.size() > 3)
    fail("expected a batch, channels and 1 to 3 spatial axes, got the shape {}", x.shape().str());
  return axes;
}

Tensor resized_like(Tensor x, const Shape& like) {
  for (const int axis : spatial_axes(x)) x = ops::resize(x, axis, like[axis], {.linear = true});
  return x;
}

ops::PadMode pad_mode(const std::string& name) {
  const auto* const found = std::ranges::find(kPadModes, name);
  if (found == kPadModes.end()) fail("no padding has the mode \"{}\"", name);
  return static_cast<ops::PadMode>(found - kPadModes.begin());
}

Tensor padded(Tensor x, const Padding& padding, const std::string& mode, double value) {
  for (const int axis : spatial_axes(x))
    x = ops::pad(x, axis, entry_for(padding.axes, "padding", x.shape(), axis), pad_mode(mode), value);
  return x;
}

void PadOptions::declare(Schema& schema) {
  schema.add("padding", padding, "One number, or per axis a number or [before, after]; negative crops").required();
  schema.add("mode", mode, "What the padding holds").one_of({"constant", "reflect", "replicate", "circular"});
  schema.add("value", value, "For the constant mode");
}

Tensor Pad::on_forward(const Tensor& x, Frame& /*frame*/) {
  const auto& [padding, mode, value] = options();
  if (padding.is_same()) fail(R"(padding = "same" needs a kernel. Give the numbers.)");
  if (value != 0 && mode != "constant") fail("value is only for the constant mode");
  return padded(x, padding, mode, value);
}

void UpsampleOptions::declare(Schema& schema) {
  schema.add("scale_factor", scale_factor, "One number, or one per axis; the size is rounded down")
      .above(0)
      .at_most(1024);
  schema.add("mode", mode, "The three linear modes are one").one_of({"nearest", "linear", "bilinear", "trilinear"});
  schema.add("size", size, "In place of scale_factor. With neither, a second input gives the size").at_least(1);
  schema.add("align_corners", align_corners, "For a linear mode: whether the centres of the corner pixels stay");
}

Tensors Upsample::on_forward_all(const Tensors& inputs, Frame& /*frame*/) {
  const auto& [factors, mode, size, align_corners] = options();
  if (inputs.size() + (factors.empty() ? 0 : 1) + (size.empty() ? 0 : 1) != 2) {
    fail("needs exactly one of scale_factor, size and a second input whose size it takes");
  }
  if (align_corners && mode == "nearest") fail("align_corners is only for the linear modes");
  Tensor y = inputs.front();
  const Shape& like = inputs.back().shape();
  if (like.rank() != y.shape().rank()) fail("the shapes {} and {} have different axes", y.shape().str(), like.str());
  const ops::Axes axes = spatial_axes(y);
  for (auto axis = axes.rbegin(); axis != axes.rend(); ++axis) {
    ops::Interpolation how{mode != "nearest", align_corners};
    int64_t length = size.empty() ? like[*axis] : entry_for(size.values, "size", like, *axis);
    if (!factors.empty()) {
      how.scale = entry_for(factors.values, "scale_factor", like, *axis);
      length = static_cast<int64_t>(static_cast<double>(length) * *how.scale);
    }
    y = ops::resize(y, *axis, length, how);
  }
  return {y};
}

void PixelShuffleOptions::declare(Schema& schema) {
  schema.add("upscale_factor", upscale_factor, "Along each spatial axis").required().at_least(1).at_most(1024);
}

Tensor PixelShuffle::on_forward(const Tensor& x, Frame& /*frame*/) {
  spatial_axes(x);
  const Shuffle shuffle(x.shape(), options().upscale_factor);
  return ops::reshape(ops::permute(ops::reshape(x, Shape(shuffle.apart)), shuffle.order), shuffle.shallow);
}

void PixelUnshuffleOptions::declare(Schema& schema) {
  schema.add("downscale_factor", downscale_factor, "Along each spatial axis").required().at_least(1).at_most(1024);
}

Tensor PixelUnshuffle::on_forward(const Tensor& x, Frame& /*frame*/) {
  const int64_t factor = options().downscale_factor;
  Shape small = x.shape();
  for (const int axis : spatial_axes(x)) {
    if (small[axis] % factor != 0) fail("the factor {} must divide each spatial axis of {}", factor, x.shape().str());
    small = small.with(axis, small[axis] / factor).with(1, small[1] * factor);
  }
  const Shuffle shuffle(small, factor);
  std::vector<int64_t> together;
  ops::Axes back(shuffle.order.size());
  for (int place = 0; const int axis : shuffle.order) {
    together.push_back(shuffle.apart[static_cast<size_t>(axis)]);
    back[static_cast<size_t>(axis)] = place++;
  }
  return ops::reshape(ops::permute(ops::reshape(x, Shape(together)), back), small);
}

}  // namespace tarn
