// The operations that move values, or blend a few along one axis.

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>

#include "graph/shape_rules.hpp"
#include "tensor/numbers.hpp"

namespace tarn::ops {
namespace {

/// The tables of an axis are made on the host.
constexpr int64_t kLongestResampled = 1 << 24;

Tensor rearrange(const Tensor& x, const Walk& walk, const Shape& shape, const Axes& order = {}) {
  const DType dtype = x.dtype() == DType::Int32 ? DType::Int32 : DType::Float32;
  expect("the input", x, x.shape(), dtype);
  return emit_one(op::Rearrange{shortened(walk), order}, {x}, shape, dtype);
}

/// A reshape as one walk. Memory holds three digits of an element's channels-first number: sample, position and
/// channel. There is such a walk if the digits of both shapes can be cut into common ones.
std::optional<Walk> reshaping_walk(const Shape& from, const Shape& to) {
  const std::set<int64_t, std::greater<>> cuts{from.elements(),        from.sample().elements(), from.positions(),
                                               to.sample().elements(), to.positions(),           1};
  const auto step_in = [](const Shape& shape, int64_t place) {
    if (place >= shape.sample().elements()) return place;
    return place >= shape.positions() ? place / shape.positions() : place * shape.channels();
  };
  std::vector<std::pair<int64_t, Stride>> digits;
  for (auto high = cuts.begin(), low = std::next(high); low != cuts.end(); high = low++) {
    if (*high % *low != 0) return std::nullopt;
    digits.push_back({step_in(to, *low), {*high / *low, step_in(from, *low)}});
  }
  std::ranges::sort(digits, std::greater(), [](const auto& digit) { return digit.first; });
  Walk walk;
  for (const auto& [step, loop] : digits) walk.push_back(loop);
  return walk;
}

/// Resamples an axis to `size` entries. `terms_of(entry, add)` calls `add(source, weight)` for each term of an entry.
template <class TermsOf>
Tensor resample_with(const Tensor& x, int axis, int64_t size, TermsOf terms_of,
                     const op::AxisTerms::Origin& origin = {}, double fill = 0) {
  const int64_t length = x.shape()[axis];
  if (size < 1) fail("axis {} of {} would be empty", axis, x.shape().str());
  if (std::max(size, length) > kLongestResampled) {
    fail("an axis of {} entries is past the limit of {} for resampling", std::max(size, length), kLongestResampled);
  }
  x.shape().with(axis, size);  // throws past the limit on elements
  const auto terms = std::make_shared<op::AxisTerms>();
  terms->origin = origin;
  for (int64_t entry = 0; entry < size; ++entry) {
    terms_of(entry, [&](int64_t source, double weight) {
      if (source < 0 || source >= length) fail("axis {} of {} has no entry {}", axis, x.shape().str(), source);
      if (weight == 0) return;
      terms->sources.push_back(static_cast<int32_t>(source));
      terms->weights.push_back(weight);
    });
    terms->starts.push_back(static_cast<int32_t>(terms->sources.size()));
  }
  return resample(x, axis, terms, fill);
}

}  // namespace

Tensor reshape(const Tensor& x, const Shape& shape) {
  if (!x) fail("the input is missing");
  const Shape& from = x.shape();
  if (shape.elements() != from.elements() || from.elements() == 0) {
    fail("cannot reshape {} to {}: the element count must stay, and not be zero", from.str(), shape.str());
  }
  if (shape == from) return x;
  if (const auto walk = reshaping_walk(from, shape)) return rearrange(x, *walk, shape);
  const int64_t rows = std::gcd(from.batch(), shape.batch());
  const Shape flat{rows, from.elements() / rows};
  return reshape(reshape(x, flat), shape);
}

Tensor flatten(const Tensor& x) { return reshape(x, {x.shape().batch(), x.shape().sample().elements()}); }

Shape with_new_axis(const Shape& shape, int axis, int64_t size) {
  std::vector<int64_t> sizes(shape.begin(), shape.end());
  sizes.insert(sizes.begin() + axis_of(shape.batched(1), axis), size);
  return Shape(sizes);
}

Shape without_axis(const Shape& shape, int axis) {
  std::vector<int64_t> sizes(shape.begin(), shape.end());
  sizes.erase(sizes.begin() + axis_of(shape, axis));
  return Shape(sizes);
}

Tensor unsqueeze(const Tensor& x, int axis) { return reshape(x, with_new_axis(x.shape(), axis, 1)); }
Tensor squeeze(const Tensor& x, int axis) { return reshape(x, without_axis(x.shape(), axis)); }

Tensor swap_axes(const Tensor& x, int first, int second) {
  Axes order(to_size(x.shape().rank()));
  std::iota(order.begin(), order.end(), 0);
  std::swap(order[to_size(axis_of(x.shape(), first))], order[to_size(axis_of(x.shape(), second))]);
  return permute(x, order);
}

Tensor permute(const Tensor& x, const Axes& order) {
  const Shape& from = x.shape();
  Axes sources;
  std::vector<int64_t> sizes;
  for (const int axis : order) sizes.push_back(from[sources.emplace_back(axis_of(from, axis))]);
  if (std::ssize(order) != from.rank() || std::set(sources.begin(), sources.end()).size() != order.size()) {
    fail("a permutation of {} must name each of its {} axes once", from.str(), from.rank());
  }
  if (std::ranges::is_sorted(sources)) return x;
  const Shape shape(sizes);
  Walk walk;
  for (const int axis : axes_in_memory(shape)) walk.push_back({shape[axis], step_along(from, sources[to_size(axis)])});
  return rearrange(x, walk, shape, sources);
}

Tensor expand(const Tensor& x, const Shape& shape) {
  const Shape& from = x.shape();
  if (from == shape) return x;
  Walk walk;
  for (const int axis : axes_in_memory(shape)) {
    if (from.rank() != shape.rank() || (from[axis] != 1 && from[axis] != shape[axis])) {
      fail("cannot expand {} to {}: only an axis of size 1 can grow", from.str(), shape.str());
    }
    walk.push_back({shape[axis], from[axis] == 1 ? 0 : step_along(from, axis)});
  }
  return rearrange(x, walk, shape);
}

// The kernel joins channels, so another axis takes their place for it. A vector becomes the channels of one sample.
Tensor concat(const Tensors& parts, int axis) {
  if (parts.empty()) fail("there is nothing to join");
  const Shape& shape = parts.front().shape();
  axis = axis_of(shape, axis);
  int64_t length = 0;
  Tensors turned;
  for (const Tensor& part : parts) {
    expect("each part", part, shape.with(axis, part.shape()[axis]), parts.front().dtype());
    length += part.shape()[axis];
    const Tensor floats = cast(part, DType::Float32);
    turned.push_back(shape.rank() == 1 ? reshape(floats, part.shape().batched(1)) : swap_axes(floats, 1, axis));
  }
  const Tensor joined = emit_one(op::Concat{}, turned, turned.front().shape().with(1, length));
  return cast(shape.rank() == 1 ? reshape(joined, {length}) : swap_axes(joined, 1, axis), parts.front().dtype());
}

Tensors chunk(const Tensor& x, int64_t count, int axis) {
  const int64_t length = x.shape()[axis_of(x.shape(), axis)];
  if (count < 1 || length % count != 0) fail("axis {} of {} has no {} equal parts", axis, x.shape().str(), count);
  Tensors parts;
  for (int64_t first = 0; first < length; first += length / count)
    parts.push_back(slice(x, axis, first, length / count));
  return parts;
}

Tensor slice_channels(const Tensor& x, int64_t first, int64_t count) {
  expect_channels("the input", x);
  if (first < 0 || count < 1 || count > x.shape().channels() - first) {
    fail("{} channels from channel {} on are not within the shape {}", count, first, x.shape().str());
  }
  return emit_one(op::Slice{first}, {x}, x.shape().with(1, count));
}

Tensor resample(const Tensor& x, int axis, std::shared_ptr<const op::AxisTerms> terms, double fill) {
  expect("the input", x, x.shape());
  const auto upload = [&](auto values, DType dtype) {
    if (values.empty()) values.resize(1);  // no tensor may be empty
    Tensor table = Tensor::empty(x.device(), {std::ssize(values)}, dtype);
    table.write(values);
    return table;
  };
  const Tensors operands{x, upload(terms->starts, DType::Int32), upload(terms->sources, DType::Int32),
                         upload(terms->weights, DType::Float32)};
  const Shape shape = x.shape().with(axis, std::ssize(terms->starts) - 1);
  return emit_one(op::Resample{axis, fill, std::move(terms)}, operands, shape);
}

Tensor gather(const Tensor& x, int axis, const std::vector<int64_t>& indices, int64_t terms,
              const std::vector<double>& weights) {
  if (terms < 1 || std::ssize(indices) % terms != 0)
    fail("terms = {} must divide the {} indices", terms, indices.size());
  if (!weights.empty() && weights.size() != indices.size()) {
    fail("there are {} weights for {} indices", weights.size(), indices.size());
  }
  return resample_with(x, axis_of(x.shape(), axis), std::ssize(indices) / terms, [&](int64_t entry, auto add) {
    for (size_t i = to_size(entry * terms); i < to_size((entry + 1) * terms); ++i) {
      add(indices[i], weights.empty() ? 1 : weights[i]);
    }
  });
}

Tensor slice(const Tensor& x, int axis, int64_t first, int64_t count, int64_t step) {
  axis = axis_of(x.shape(), axis);
  if (x.dtype() == DType::Int32) return cast(slice(cast(x, DType::Float32), axis, first, count, step), DType::Int32);
  if (axis == 1 && step == 1) return slice_channels(x, first, count);
  return resample_with(x, axis, count, [&](int64_t entry, auto add) { add(first + entry * step, 1); });
}

Tensor pad(const Tensor& x, int axis, Padding::Sides sides, PadMode mode, double value) {
  axis = axis_of(x.shape(), axis);
  if (sides == Padding::Sides(0)) return x;
  const int64_t length = x.shape()[axis];
  const int64_t most = mode == PadMode::Reflect ? length - 1 : (mode == PadMode::Circular ? length : kLongestResampled);
  if (std::max(sides.before, sides.after) > most || std::min(sides.before, sides.after) < -length) {
    fail("in this mode, an axis of {} entries takes a padding from {} to {}", length, -length, most);
  }
  const auto terms_of = [&](int64_t entry, auto add) {
    const int64_t source = entry - sides.before;
    if (source >= 0 && source < length) return add(source, 1);
    if (mode == PadMode::Reflect) add(source < 0 ? -source : 2 * (length - 1) - source, 1);
    if (mode == PadMode::Replicate) add(source < 0 ? 0 : length - 1, 1);
    if (mode == PadMode::Circular) add((source + length) % length, 1);
  };
  return resample_with(x, axis, sides.before + length + sides.after, terms_of, op::AxisTerms::Padded{sides, mode},
                       value);
}

Tensor resize(const Tensor& x, int axis, int64_t size, const Interpolation& how) {
  axis = axis_of(x.shape(), axis);
  const int64_t length = x.shape()[axis];
  if (size == length) return x;
  const auto real = [](int64_t number) { return static_cast<double>(number); };
  const auto source_of = [&](double place) {
    return how.scale ? place / *how.scale : place * real(length) / real(size);
  };
  const auto terms_of = [&](int64_t entry, auto add) {
    constexpr double kRounding = 1e-7;  // so that 3 / 0.6 is not below 5
    if (!how.linear) return add(std::min(static_cast<int64_t>(source_of(real(entry)) + kRounding), length - 1), 1);
    const double aligned = size > 1 ? real(entry * (length - 1)) / real(size - 1) : 0;
    const double place =
        how.align_corners ? aligned : std::clamp(source_of(real(entry) + 0.5) - 0.5, 0.0, real(length - 1));
    const double share = place - std::floor(place);
    add(static_cast<int64_t>(place), 1 - share);
    add(std::min(static_cast<int64_t>(place) + 1, length - 1), share);
  };
  return resample_with(x, axis, size, terms_of, how);
}

}  // namespace tarn::ops
