#include "tasks/tiler.hpp"

#include <cmath>

#include "data/images/pixels.hpp"
#include "system/memory.hpp"
#include "tasks/cells.hpp"
#include "tensor/fail.hpp"
#include "tensor/numbers.hpp"

namespace tarn {
namespace {

/// The floats in a tile's largest tensor, unless its overlap needs more.
constexpr double kTileFloats = 1 << 25;
/// For the plans of the sizes that came before.
constexpr size_t kKeptPlanBytes = 256 << 20;
constexpr size_t kKeptPlans = 32;

}  // namespace

Tiler::Tiler(const Job& job, const Normalization& normalization, int64_t tile)
    : job_(job), normalizer_(normalization, job.head.input), field_(receptive_field(job)), tile_(tile) {}

void Tiler::check_fits_whole(const Sides& image) const {
  constexpr double kLiveTensors = 4;
  const double floats = field_.widest * static_cast<double>(shape_like(job_.head.input, 1, image).elements());
  if (floats <= Shape::kMaxElements && kLiveTensors * sizeof(float) * floats < static_cast<double>(host_memory_limit()))
    return;
  fail(
      "the model's outputs depend on the whole image, as through instance norm, and one of {} does not fit in memory. "
      "Set predict.tile to the side of a tile, which changes the result.",
      size_text(image));
}

std::array<Tiler::Axis, 3> Tiler::cut(const Sides& image) const {
  std::array<Axis, 3> axes;
  // Short axes go first, and leave what they do not need to the others.
  std::array<size_t, 3> order{0, 1, 2};
  const auto own = std::span(order).last(to_size(job_.head.input.rank() - 1));
  std::ranges::stable_sort(own, {}, [&](size_t axis) { return image[axis]; });
  double cells = kTileFloats / field_.widest;
  const bool takes_whole = field_.is_global && tile_ == 0;
  if (takes_whole) check_fits_whole(image);
  for (int64_t left = 3; const size_t axis : order) {
    const int64_t stride = field_.stride[axis];
    const int64_t size = tile_ == 0 && image == sides_of(job_.head.input) ? image[axis] : round_up(image[axis], stride);
    int64_t halo = round_up(field_.reach[axis], stride);
    int64_t most = std::max(std::llround(std::pow(cells, 1.0 / static_cast<double>(left))), 3LL * halo);
    if (tile_ > 0) most = tile_;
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
    cells /= static_cast<double>(side);
  }
  return axes;
}

Pass& Tiler::pass_for(const std::array<Axis, 3>& axes) {
  const Head& head = job_.head;
  const Shape shape = shape_like(head.input, head.input[0], {axes[0].side, axes[1].side, axes[2].side}).batched(1);
  if (const auto known = std::ranges::find(passes_, shape, &Pass::input_shape); known != passes_.end()) {
    passes_.splice(passes_.begin(), passes_, known);
    return passes_.front();
  }
  size_t bytes = 0;
  size_t count = 0;
  passes_.remove_if([&](const Pass& pass) {
    bytes += pass.bytes();
    return bytes > kKeptPlanBytes || ++count > kKeptPlans;
  });
  Pass pass(job_.network.device(), shape, [&](const Tensor& input) { return Tensors{job_.infer(input)}; });
  const Shape output = pass.output_shape().sample();
  for (int axis = 1; axis < output.rank() && shape.sample() != head.input; ++axis) {
    if (head.output[axis] % head.input[axis] == 0 &&
        output[axis] == head.output[axis] / head.input[axis] * shape[axis + 1])
      continue;
    fail("the model turns {} into {} and {} into {}, so it cannot take images of other sizes than model.input",
         head.input.str(), head.output.str(), shape.sample().str(), output.str());
  }
  return passes_.emplace_front(std::move(pass));
}

void Tiler::run(const Image& input, const std::function<void(const Piece&)>& take) {
  const std::array<Axis, 3> axes = cut(input.sides());
  Pass& pass = pass_for(axes);
  const Sides tile = sides_of(pass.input_shape().sample());
  const Shape output = pass.output_shape().sample();
  const Sides given = sides_of(output);
  const auto enlarged = [&](const Sides& sides) {
    return Sides{sides[0] * given[0] / tile[0], sides[1] * given[1] / tile[1], sides[2] * given[2] / tile[2]};
  };
  std::vector<float> sample(to_size(pass.input_shape().elements()));
  std::vector<float> values;
  const auto run_tile = [&](const Cut& z, const Cut& y, const Cut& x) {
    Distortion(input.sides(), tile, {z.start, y.start, x.start})
        .move(input, tile, Filter::Nearest, 1 / input.white(), sample);
    normalizer_.apply(sample);
    const Array all = pass.run(sample);
    const Sides sides = enlarged({z.end - z.first, y.end - y.first, x.end - x.first});
    const Shape shape = shape_like(output, output[0], sides);
    values.resize(to_size(shape.elements()));
    const Piece within{{}, {}, enlarged({z.first - z.start, y.first - y.start, x.first - x.start}), given};
    for (int64_t c = 0; c < output[0]; ++c) {
      const float* const from = all.values<float>().data() + c * output.sample().elements();
      float* const to = values.data() + c * shape.sample().elements();
      for_each_cell(within, sides, [&](int64_t own, int64_t cell) { to[own] = from[cell]; });
    }
    take({values, shape, enlarged({z.first, y.first, x.first}), enlarged(input.sides()), &input});
  };
  for (const Cut& z : axes[0].cuts) {
    for (const Cut& y : axes[1].cuts) {
      for (const Cut& x : axes[2].cuts) run_tile(z, y, x);
    }
  }
}

void Tiler::answer(const Image& input, Prediction& prediction) {
  run(input, [&](const Piece& piece) { job_.task.answer(job_.head, piece, prediction); });
}

}  // namespace tarn
