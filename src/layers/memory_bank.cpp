// A bank of patch features as in PatchCore, but filled in one pass: by online k-means, with room made for what is new.
#include "graph/operation.hpp"
#include "layers/spatial.hpp"
#include "tensor/numbers.hpp"

namespace tarn {
namespace {

Tensor length_of(const Tensor& x) { return sqrt(sum(x * x, {1}) + 1e-30); }

/// `[N, C, ...]` against `[K, C]`. A part of the bank at a time keeps the products as small as a backbone's maps.
Tensor best_cosines(const Tensor& directions, const Tensor& entries) {
  constexpr int64_t kEntriesAtOnce = 1024;
  const Window window = convolution_window({.kernel_size = 1}, directions.shape());
  Tensor best;
  for (int64_t first = 0, size = entries.shape()[0]; first < size; first += kEntriesAtOnce) {
    const int64_t count = std::min(kEntriesAtOnce, size - first);
    const Tensor kernel = reshape(slice(entries, 0, first, count), window.kernel_shape(count, entries.shape()[1]));
    const Tensor own = max(ops::conv(directions, kernel, {}, window), {1});
    best = best ? ops::map(maximum(best, own)) : own;
  }
  return best;
}

}  // namespace

void MemoryBankOptions::declare(Schema& schema) {
  schema.add("size", size, "The entries of the bank; at least the positions of a sample").at_least(1).at_most(1 << 20);
}

void MemoryBank::on_build(const Shapes& inputs) {
  const int64_t size = options().size;
  entries_ = &add_parameter("entries", {size, inputs.front().channels()}, 0, Parameter::Role::Memory);
  weights_ = add_parameter("weights", {size, 1}, 0, Parameter::Role::Memory).value;
  novelty_ = add_parameter("novelty", {size, 1}, 0, Parameter::Role::Memory).value;
  add_random_state();
}

Tensor MemoryBank::on_forward(const Tensor& x, Frame& frame) {
  spatial_axes(x);  // throws unless there are some
  const Tensor directions = x / length_of(x);
  if (entries_->frozen || !frame.training()) return 1 - best_cosines(directions, entries_->value);
  if (current_shard().processes != nullptr) fail("several processes cannot fill one bank. Train with one.");
  const Shape& shape = x.shape();
  if (shape.positions() > options().size)
    fail("size = {} is less than the {} positions of a sample", options().size, shape.positions());
  const Tensor patches = permute(reshape(directions, {shape[0], shape[1], shape.positions()}), {0, 2, 1});
  Tensors best;
  for (int64_t sample = 0; sample < shape[0]; ++sample) {
    const Tensor own = squeeze(slice(patches, 0, sample, 1), 0);
    const Tensor cosines = matmul(own, entries_->value, {.b = true});
    remember(detach(own), detach(cosines), detach(best.emplace_back(max(cosines, {1}))));
  }
  return 1 - reshape(concat(best, 0), shape.with(1, 1));
}

// An entry is the direction of a sum of patches, and its weight the length of that. The entries are dealt into a group
// for each patch. A patch takes the place of its group's least useful entry if it is more novel than that one was, and
// otherwise joins the entry nearest to it.
void MemoryBank::remember(const Tensor& patches, const Tensor& cosines, const Tensor& best) {
  const Tensor& entries = entries_->value;
  const int64_t size = entries.shape()[0];
  const int64_t count = patches.shape()[0];
  const int64_t depth = ceil_div(size, count);
  // Of several new patches that are alike, only the first is novel.
  const Tensor order = reshape(arange(device(), count), {count, 1});
  const Tensor is_earlier = reshape(order, {1, count}) < order;
  const Tensor novelty = 1 - maximum(best, max(matmul(patches, patches, {.b = true}) * is_earlier, {1}));

  const auto groups = static_cast<double>(count);
  const Tensor turn = floor(random_uniform({1, 1}) * groups);
  const auto wrapped = [&](const Expr& place) { return place - floor((place + 0.5) / groups) * groups; };
  const Tensor rival = reshape(wrapped(reshape(arange(device(), size), {size, 1}) + turn), {size});
  const auto in_groups = [&](const Tensor& values, double fill) {
    return reshape(ops::pad(reshape(values, {1, size}), 1, {0, depth * count - size}, ops::PadMode::Constant, fill),
                   {1, depth, count});
  };
  const Tensor weakest = one_hot(argmax(-in_groups(novelty_ * weights_, 1e30)), {1, depth, count});
  const Tensor offered = index_select(novelty, 0, rival);
  const Tensor yields = slice(reshape(weakest, {depth * count, 1}), 0, 0, size) * (offered > novelty_);
  const Tensor group_of_patch = reshape(wrapped(order - turn), {count});
  const Tensor is_placed = index_select(reshape(sum(in_groups(yields, 0), {1}), {count, 1}), 0, group_of_patch);

  const Tensor joined = matmul(one_hot(argmax(cosines), cosines.shape()), patches * (1 - is_placed), {.a = true});
  const Tensor sums = where(yields, index_select(patches, 0, rival), entries * weights_ + joined);
  const Tensor lengths = length_of(sums);
  assign(entries, sums / lengths);
  assign({{weights_, lengths}, {novelty_, where(yields, offered, novelty_)}});
}

}  // namespace tarn
