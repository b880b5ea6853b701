#include "formats/onnx/builder.hpp"

#include <algorithm>
#include <numeric>

#include "tarn/options.hpp"
#include "tensor/fail.hpp"
#include "tensor/numbers.hpp"

namespace tarn::onnx {
namespace {

void check_sample(const Shape& sample) {
  constexpr int64_t kMaxAxis = 1 << 22;  // checking a dilated window can take time in proportion to an axis
  if (sample.batched(1).elements() == 0) fail("a sample of {} is empty", sample.str());
  if (std::ranges::any_of(sample.sample(), [](int64_t size) { return size > kMaxAxis; })) {
    fail("an axis of {} is past the limit of {} positions", sample.str(), kMaxAxis);
  }
}

/// Where the batch lies in a tensor of these sizes, if `stride` elements lie between one sample and the next.
BatchPlace place_of_batch(const Ints& sizes, int64_t stride, int64_t batch) {
  size_t axis = sizes.size() - 1;
  int64_t after = 1;
  for (; after * sizes[axis] <= stride; --axis) after *= sizes[axis];
  if (stride % after != 0 || after * sizes[axis] % (stride * batch) != 0) fail("the new shape cuts across the batch");
  return {axis, stride / after};
}

/// Axes before and after a reshape that hold the same elements.
struct AxisGroup {
  Ints from;
  Ints to;
};

std::vector<AxisGroup> groups_of(const Ints& from, const Ints& to) {
  std::vector<AxisGroup> groups;
  int64_t taken = 1;
  int64_t given = 1;
  for (size_t old_axis = 0, axis = 0; axis < to.size(); ++axis) {
    if (to[axis] == 1) continue;
    if (taken == given) groups.emplace_back();
    groups.back().to.push_back(static_cast<int64_t>(axis));
    for (given *= to[axis]; taken < given; taken *= from[old_axis++]) {
      if (from[old_axis] > 1) groups.back().from.push_back(static_cast<int64_t>(old_axis));
    }
  }
  return groups;
}

/// The variable whose layer has the axes `order` of a tensor with these sizes.
Variable variable_in(const Ints& order, const Ints& sizes, const Variable& like) {
  Variable x{like.slot, {}, Ints(sizes.size(), Variable::kNoAxis), like.batch, like.exclusive};
  Ints shape;
  for (const int64_t axis : order) {
    if (axis != Variable::kNoAxis) x.axes[to_size(axis)] = std::ssize(shape);
    shape.push_back(axis == Variable::kNoAxis ? 1 : sizes[to_size(axis)]);
  }
  x.shape = shape.empty() ? Shape{1} : Shape(shape);
  return x;
}

/// All axes as they stand, but for a first one that a sample does not need.
Ints plain_order(const Ints& sizes) { return axes_from(!sizes.empty() && sizes.front() == 1 ? 1 : 0, sizes.size()); }

}  // namespace

int64_t product_of(std::span<const int64_t> sizes) {
  int64_t count = 1;
  for (const int64_t size : sizes) {
    if (size < 0 || __builtin_mul_overflow(count, size, &count)) fail("the size {} is not valid", size);
  }
  return count;
}

Ints axes_from(size_t first, size_t end) {
  Ints axes(end - std::min(first, end));
  std::iota(axes.begin(), axes.end(), first);
  return axes;
}

bool is_learned(const std::string& name) {
  const std::string last = name.substr(name.rfind('.') + 1);
  const auto holds = [&](const char* word) { return last.find(word) != std::string::npos; };
  constexpr std::array kWords{"weight", "bias", "gamma", "beta", "token", "embed", "layer_scale"};
  return !name.starts_with('/') && std::ranges::any_of(kWords, holds);
}

std::string owner_of(const std::string& name) {
  return name.ends_with(".weight") || name.ends_with(".bias") ? name.substr(0, name.rfind('.')) : std::string();
}

Ints Variable::sizes() const {
  Ints all;
  for (const int64_t axis : axes) all.push_back(axis == kNoAxis ? 1 : shape[static_cast<int>(axis)]);
  return all;
}

Ints Variable::order() const {
  Ints all(to_size(shape.rank()), kNoAxis);
  for (size_t axis = 0; axis < rank(); ++axis) {
    if (axes[axis] != kNoAxis) all[to_size(axes[axis])] = static_cast<int64_t>(axis);
  }
  return all;
}

void Variable::expect_no_batch(size_t axis) const {
  if (batch && batch->axis == axis) fail("works along the batch, where each sample must stand alone");
}

Variable Variable::transposed(const Ints& order) const {
  if (!std::ranges::is_permutation(order, axes_from(0, rank()))) fail("perm must list each axis once");
  Variable y = *this;
  for (size_t axis = 0; axis < rank(); ++axis) {
    y.axes[axis] = axes[to_size(order[axis])];
    if (batch && batch->axis == to_size(order[axis])) y.batch->axis = axis;
  }
  return y;
}

Variable Variable::with_rank(size_t wanted) const {
  Variable y = *this;
  y.axes.insert(y.axes.begin(), wanted - rank(), kNoAxis);
  if (batch) y.batch->axis += wanted - rank();
  return y;
}

Ints Builder::sizes(const Variable& x) const {
  Ints all = x.sizes();
  if (x.batch) all[x.batch->axis] *= batch;
  return all;
}

Variable Builder::samples_of(size_t slot) const {
  const Ints all = sizes_of(1, layers[slot].shape);
  return variable_in(plain_order(all), all, {slot, {}, {}, batch > 1 ? std::optional(BatchPlace()) : std::nullopt});
}

size_t Builder::add_slot(ImportedLayer layer) {
  check_sample(layer.shape);
  if (!layer.is("input")) layer.options = chosen_options(layer.type, layer.options);
  layers.push_back(std::move(layer));
  return layers.size() - 1;
}

Variable Builder::add(ImportedLayer layer, Variable like) {
  like.shape = layer.shape;
  like.slot = add_slot(std::move(layer));
  like.exclusive = true;
  return like;
}

Variable Builder::apply(const Variable& x, const std::string& type, Setting::Table options,
                        const std::optional<Shape>& shape) {
  return add({type, shape.value_or(x.shape), std::move(options), {x.slot}}, x);
}

size_t Builder::add_constant(const Array& sample, bool learned, const std::string& name) {
  const Shape& shape = sample.shape();
  return add_slot({"constant",
                   shape,
                   {{"shape", encode(sizes_of(shape))}, {"learned", Setting(learned)}},
                   {0},
                   {{learned ? "weight" : "value", Array(shape.batched(1), sample.dtype(), sample.bytes())}},
                   name});
}

Variable Builder::constant(const Constant& constant) {
  const Ints all = sizes_of(constant.array->shape());
  Variable x = variable_in(plain_order(all), all, {});
  spend(x.shape.elements());
  const std::string& name = constant.name;
  const bool is_own = name.ends_with(".weight") || name.ends_with(".value");
  x.slot = add_constant(Array(x.shape, constant.array->to_vector()), is_learned(name),
                        is_own             ? name.substr(0, name.rfind('.'))
                        : is_learned(name) ? name
                                           : "");
  return x;
}

const Array* Builder::values_of(const Variable& x) const {
  return layer_of(x).is("constant") ? &layer_of(x).weights.begin()->second : nullptr;
}

/// For a layer without weights, which all who need it can share.
size_t Builder::add_once(ImportedLayer layer) {
  const std::string key = fmt::format("{} {} {}", layer.type, layer.inputs.front(), Setting(layer.options).str());
  if (!added_once_.contains(key)) added_once_.emplace(key, add_slot(std::move(layer)));
  return added_once_.at(key);
}

size_t Builder::reshaped_slot(size_t slot, const Shape& shape) {
  if (layers[slot].shape == shape) return slot;
  const ImportedLayer& layer = layers[slot];
  if (layer.is("reshape") || layer.is("flatten")) return reshaped_slot(layer.inputs.front(), shape);
  if (layer.is("constant")) {
    const auto& [key, values] = *layer.weights.begin();
    spend(shape.elements());
    return add_constant(Array(shape, values.dtype(), values.bytes()), key == "weight", layer.name);
  }
  if (shape.rank() == 1) return add_once({"flatten", shape, {}, {slot}});
  return add_once({"reshape", shape, {{"shape", encode(sizes_of(shape))}}, {slot}});
}

size_t Builder::permuted_slot(size_t slot, const Ints& order) {
  const ImportedLayer& layer = layers[slot];
  Ints dims{0};
  Ints sizes;
  for (const int64_t axis : order) {
    dims.push_back(axis + 1);
    sizes.push_back(layer.shape[static_cast<int>(axis)]);
  }
  if (!layer.is("constant")) return add_once({"permute", Shape(sizes), {{"dims", encode(dims)}}, {slot}});
  const auto& [key, values] = *layer.weights.begin();
  const Array turned = transposed(*this, values, dims);
  return add_constant(Array(Shape(sizes), turned.dtype(), turned.bytes()), key == "weight", layer.name);
}

Variable Builder::arranged(Variable x, const Ints& order) {
  Ints sources;
  for (const int64_t axis : order) {
    if (axis != Variable::kNoAxis && x.axes[to_size(axis)] != Variable::kNoAxis)
      sources.push_back(x.axes[to_size(axis)]);
  }
  Ints moved = sources;
  std::erase_if(moved, [&](int64_t axis) { return x.shape[static_cast<int>(axis)] == 1; });
  if (!std::ranges::is_sorted(moved)) {
    for (const int64_t axis : axes_from(0, to_size(x.shape.rank()))) {
      if (std::ranges::count(sources, axis) == 0) sources.push_back(axis);
    }
    x.slot = permuted_slot(x.slot, sources);
  }
  Variable y = variable_in(order, x.sizes(), x);
  y.slot = reshaped_slot(x.slot, y.shape);
  return y;
}

Variable Builder::with_channels(const Variable& x, size_t axis) {
  x.expect_no_batch(axis);
  Ints order = x.order();
  std::erase(order, axis);
  order.insert(order.begin(), static_cast<int64_t>(axis));
  return arranged(x, order);
}

Variable Builder::as_samples(const Variable& x) {
  if (x.rank() == 0 || x.sizes().front() != 1 || x.batch.value_or(BatchPlace()) != BatchPlace()) {
    fail("needs the batch, and nothing else, as its first axis");
  }
  return arranged(x, axes_from(1, x.rank()));
}

// Axes that the reshape does not join keep the order that they have in the layer. So tokens `[batch, positions,
// channels]` made from an image stay channels first.
Variable Builder::reshaped(const Variable& x, Ints wanted) {
  const Ints from = x.sizes();
  Variable like = x;
  if (x.batch) {
    const int64_t stride = x.batch->inner * product_of(std::span(from).subspan(x.batch->axis + 1));
    like.batch = place_of_batch(wanted, stride, batch);
    wanted[like.batch->axis] /= batch;
  }
  std::vector<AxisGroup> groups = groups_of(from, wanted);
  std::ranges::sort(groups, {}, [&](const AxisGroup& group) {
    return x.axes[to_size(std::ranges::min(group.from, {}, [&](int64_t axis) { return x.axes[to_size(axis)]; }))];
  });
  AxisGroup all;
  for (const AxisGroup& group : groups) {
    all.from.insert(all.from.end(), group.from.begin(), group.from.end());
    all.to.insert(all.to.end(), group.to.begin(), group.to.end());
  }
  Variable y = variable_in(std::ranges::is_sorted(all.to) ? plain_order(wanted) : all.to, wanted, like);
  y.slot = reshaped_slot(arranged(x, all.from).slot, y.shape);
  return y;
}

void Builder::spend(int64_t elements) {
  if (elements > budget_) fail("needs {} more values, which is past the limit for a file of this size", elements);
  budget_ -= elements;
}

}  // namespace tarn::onnx
