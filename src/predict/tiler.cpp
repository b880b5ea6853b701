#include "predict/tiler.hpp"

#include <cmath>

#include "data/images/pixels.hpp"
#include "system/memory.hpp"
#include "tensor/fail.hpp"
#include "tensor/numbers.hpp"

namespace tarn {
namespace {

/// The floats in a tile's largest tensor, unless its overlap needs more.
constexpr double kTileFloats = 1 << 25;

Tensor flipped(const Tensor& x) {
  const int64_t width = x.shape()[x.shape().rank() - 1];
  return slice(x, -1, width - 1, width, -1);
}

Tensors outputs_for(const Job& job, const Tensor& input) {
  Tensors outputs = job.for_task(job.infer(input)).tensors();
  if (!job.options.flip) return outputs;
  const Tensors others = job.for_task(job.infer(flipped(input))).tensors();
  for (size_t i = 0; i < outputs.size(); ++i) {
    const Tensor other = job.task->mirrored(flipped(others[i]));
    if (!other) fail(R"(predict.flip: the task "{}" cannot mirror its outputs)", job.spec.type.name);
    outputs[i] = (outputs[i] + other) / 2;
  }
  return outputs;
}

}  // namespace

void add_output(Tile& tile, const std::string& name, Array output, const SpatialSize& frame, const SpatialSize& halo) {
  const Shape shape = output.shape();
  const SpatialSize given = shape.rank() > 1 ? spatial_size(shape) : SpatialSize{1, 1, 1};
  const auto scaled = [&](SpatialSize own) {
    for (size_t axis = 0; axis < 3; ++axis) own[axis] = ceil_div(own[axis] * given[axis], frame[axis]);
    return own;
  };
  const Region within{scaled(halo), scaled(tile.region.size), given};
  tile.regions[name] = {scaled(tile.region.corner), within.size, scaled(tile.region.whole)};
  if (within.size == given) return void(tile.outputs[name] = std::move(output));
  Array& part = tile.outputs[name] = Array(shape_like(shape, shape[0], within.size), DType::Float32);
  for (int64_t c = 0; c < shape[0]; ++c) {
    const float* const from = output.values<float>().data() + c * shape.sample().elements();
    float* const to = part.values<float>().data() + c * part.shape().sample().elements();
    within.for_each_pixel([&](int64_t own, int64_t pixel) { to[own] = from[pixel]; });
  }
}

Tiler::Tiler(const Job& job)
    : job_(job),
      normalizer_(job.normalization, job.spec.input),
      field_(receptive_field(job)),
      pass_(job.network.device(), std::bind_front(outputs_for, std::cref(job))) {}

void Tiler::check_fits_whole(const SpatialSize& image) const {
  constexpr double kLiveTensors = 4;
  const double floats = field_.widest * static_cast<double>(shape_like(job_.spec.input, 1, image).elements());
  if (floats <= Shape::kMaxElements && kLiveTensors * sizeof(float) * floats < static_cast<double>(host_memory_limit()))
    return;
  fail(
      "the model's outputs depend on the whole image, as through instance norm, and one of {} does not fit in memory. "
      "Set predict.tile to the side of a tile, which changes the result.",
      size_text(image));
}

std::array<Tiler::Axis, 3> Tiler::cut(const SpatialSize& image) const {
  std::array<Axis, 3> axes;
  // Short axes go first, and leave what they do not need to the others.
  std::array<size_t, 3> order{0, 1, 2};
  const auto own = std::span(order).last(to_size(job_.spec.input.rank() - 1));
  std::ranges::stable_sort(own, {}, [&](size_t axis) { return image[axis]; });
  double pixels = kTileFloats / field_.widest;
  const bool takes_whole = field_.is_global && job_.options.tile == 0;
  if (takes_whole) check_fits_whole(image);
  for (int64_t left = 3; const size_t axis : order) {
    const int64_t stride = field_.stride[axis];
    const int64_t size =
        job_.options.tile == 0 && image == spatial_size(job_.spec.input) ? image[axis] : round_up(image[axis], stride);
    int64_t halo = round_up(field_.reach[axis], stride);
    int64_t most = std::max(std::llround(std::pow(pixels, 1.0 / static_cast<double>(left))), 3LL * halo);
    if (job_.options.tile > 0) most = job_.options.tile;
    if (takes_whole) most = size;
    // A model with fewer axes takes one plane or row at a time.
    if (left-- > std::ssize(own)) most = 1;
    most = round_up(std::max<int64_t>(most, 1), stride);
    halo = std::min(halo, most / 3 / stride * stride);
    const int64_t count = size <= most ? 1 : ceil_div(size - 2 * halo, most - 2 * halo);
    const int64_t side = count == 1 ? size : round_up(ceil_div(size - 2 * halo, count), stride) + 2 * halo;
    axes[axis].side = side;
    for (int64_t first = 0; first < image[axis]; first = axes[axis].cuts.back().end) {
      const int64_t start = std::clamp<int64_t>(first - halo, 0, size - side);
      axes[axis].cuts.push_back({start, first, std::min(start + side - (start + side < size ? halo : 0), image[axis])});
    }
    pixels /= static_cast<double>(side);
  }
  return axes;
}

Shape Tiler::plan(const std::array<Axis, 3>& axes) {
  const OutputSpec& spec = job_.spec;
  const Shape shape = shape_like(spec.input, spec.input[0], {axes[0].side, axes[1].side, axes[2].side}).batched(1);
  for (auto known = job_.output_shapes.begin(); const Tensor& output : pass_.prepare(shape)) {
    const Shape own = output.shape().sample();
    for (int axis = 1; axis < spec.input.rank(); ++axis) {
      if (own.rank() == spec.input.rank() && own[axis] * spec.input[axis] == (*known)[axis] * shape[axis + 1]) continue;
      fail("the model turns {} into {} and {} into {}, so it cannot take images of other sizes than model.input",
           spec.input.str(), known->str(), shape.sample().str(), own.str());
    }
    ++known;
  }
  return shape;
}

void Tiler::run(const Image& input, const std::function<void(const Tile&)>& take) {
  const std::array<Axis, 3> axes = cut(input.size());
  const Shape shape = plan(axes);
  const SpatialSize size = spatial_size(shape.sample());
  std::vector<float> sample(to_size(shape.elements()));
  const auto run_tile = [&](const Cut& z, const Cut& y, const Cut& x) {
    Warp(input.size(), size, {z.start, y.start, x.start}).move(input, Filter::Nearest, 1 / input.white(), sample);
    normalizer_.apply(sample);
    Tile tile{{},
              {{z.first, y.first, x.first}, {z.end - z.first, y.end - y.first, x.end - x.first}, input.size()},
              input.type};
    const SpatialSize halo{z.first - z.start, y.first - y.start, x.first - x.start};
    for (auto name = job_.spec.type.outputs.begin(); const Tensor& output : pass_.run(shape, sample))
      add_output(tile, *name++, output.read(DType::Float32).row(0), size, halo);
    take(tile);
  };
  for (const Cut& z : axes[0].cuts) {
    for (const Cut& y : axes[1].cuts) {
      for (const Cut& x : axes[2].cuts) run_tile(z, y, x);
    }
  }
}

}  // namespace tarn
