// How reductions are cut up, and those that are not formulas: moments, softmax and cross-entropy.

#include <algorithm>
#include <bit>
#include <utility>

#include "devices/gpu/operations.hpp"
#include "tensor/numbers.hpp"

namespace tarn::gpu {
namespace {

/// A CPU's part holds about this many floats, and few enough rows to keep the rounding of a plain sum small.
constexpr int64_t kCpuReducedFloats = 8192;
constexpr int64_t kCpuFewestReducedRows = 32;
constexpr int64_t kCpuMostReducedRows = 256;
/// A vector of a whole cache line, which is also two independent chains of additions.
constexpr int64_t kCpuLanes = 16;

constexpr int64_t kGpuRowsPerThread = 8;
constexpr int64_t kWarp = 32;
/// The floats in the smallest unit that a GPU fetches.
constexpr int64_t kSector = 8;

void add_per_row(Recipe& recipe, Call call) {
  const Shape& shape = recipe.input_value(0).shape;
  call.files = {"reduction", "softmax"};
  call.constants.push_back({"SPAN", 1});
  call.sizes.push_back({"CLASSES", shape.channels()});
  call.threads = recipe.for_cpu() ? 1 : kWarp;
  call.groups[0] = shape.batch() * shape.positions();
  recipe.add(call);
}

}  // namespace

Reduction::Reduction(const Recipe& recipe, int64_t row_count, int64_t column_count, int64_t depth)
    : rows(row_count), columns(column_count), lanes(recipe.lanes_for(columns, kCpuLanes)), chunk(rows) {
  if (recipe.for_cpu()) {
    const int64_t cached = std::clamp(kCpuReducedFloats / columns, kCpuFewestReducedRows, kCpuMostReducedRows);
    chunk = std::max(depth > 1 ? ceil_div(kCpuMostReducedRows, depth) : cached, ceil_div(rows, Recipe::kMaxParts));
    return;
  }
  threads = Recipe::kGpuThreads;
  const bool in_one = rows * depth <= kGpuGroups;  // a second launch would cost more than it saves
  const int64_t widest = in_one && rows > kWarp && columns < kGpuGroups * kSector ? kSector : kWarp;
  span = std::min(static_cast<int64_t>(std::bit_ceil(to_size(columns))), widest);
  if (in_one) return;
  const int64_t fewest = threads / span * ceil_div(kGpuRowsPerThread, depth);
  chunk = std::max(fewest, ceil_div(rows, ceil_div(kGpuGroups, ceil_div(columns, span))));
}

int64_t Reduction::parts() const { return ceil_div(rows, chunk); }

void Reduction::describe(Call& call) const {
  call.counts.insert(call.counts.end(), {{"ROWS", rows}, {"CHUNK", chunk}});
  call.sizes.push_back({"COLUMNS", columns});
  (threads == 1 ? call.constants : call.sizes).push_back({"SPAN", span});
  call.lanes = lanes;
  call.threads = threads;
  call.groups = {threads == 1 ? 1 : ceil_div(columns, span), parts()};
}

void add(Recipe& recipe, const op::Moments& moments) {
  const Shape& shape = recipe.input_value(0).shape;
  const Reduction first(recipe, shape.batch() * shape.positions(), shape.channels());
  const int64_t parts = first.parts();
  const Place means = parts > 1 ? recipe.workspace(parts * first.columns) : recipe.output(moments.kMean);
  const Place variances = parts > 1 ? recipe.workspace(parts * first.columns) : recipe.output(moments.kVariance);
  Call call{"moments", {"reduction", "moments"}, {recipe.input(0), recipe.input(0), means, variances}, {{"MERGE", 0}}};
  first.describe(call);
  recipe.add(call);
  if (parts == 1) return;

  Reduction second(recipe, parts, first.columns);
  second.chunk = parts;
  Call merge{"moments",
             call.files,
             {means, variances, recipe.output(moments.kMean), recipe.output(moments.kVariance)},
             {{"MERGE", 1}}};
  merge.counts = {{"SAMPLES", first.chunk}, {"LAST_SAMPLES", first.rows - (parts - 1) * first.chunk}};
  second.describe(merge);
  recipe.add(merge);
}

// Each pass shortens the length by a fixed factor, which gives many threads work and keeps every sum short.
void add(Recipe& recipe, const op::Reduce& reduce) {
  constexpr int64_t kTermsPerThread = 64;
  Place source = recipe.input(0);
  for (auto [outer, length, inner] = reduce.span; length > 1; length = ceil_div(length, kTermsPerThread)) {
    const int64_t parts = ceil_div(length, kTermsPerThread);
    const Place target = parts > 1 ? recipe.workspace(outer * parts * inner) : recipe.output(0);
    Call call{"reduce",
              {"along_axes"},
              {std::exchange(source, target), target},
              {{"IS_MAX", reduce.is_max}, {"TERMS", kTermsPerThread}}};
    call.counts = {{"LENGTH", length}, {"PARTS", parts}};
    call.lanes = recipe.lanes_for(inner);
    recipe.add_over(std::move(call), outer * parts, inner);
  }
}

void add(Recipe& recipe, const op::Softmax& /*softmax*/) {
  add_per_row(recipe, {"softmax", {}, {recipe.input(0), recipe.output(0)}});
}

void add(Recipe& recipe, const op::SoftmaxGrad& softmax) {
  add_per_row(recipe, {"softmax_grad", {}, {recipe.input(softmax.kGrad), recipe.input(softmax.kY), recipe.output(0)}});
}

void add(Recipe& recipe, const op::CrossEntropy& loss) {
  const auto classes = static_cast<double>(recipe.input_value(loss.kLogits).shape.channels());
  Call call{"cross_entropy",
            {},
            {recipe.input(loss.kLogits), recipe.input(loss.kClasses), recipe.input(loss.kClassWeights),
             recipe.output(loss.kLosses), recipe.output(loss.kSlopes), recipe.output(loss.kWeights),
             static_cast<float>(loss.label_smoothing / classes), static_cast<float>(1 - loss.label_smoothing),
             static_cast<float>(loss.scale), int32_t{loss.ignore_index.has_value()}, loss.ignore_index.value_or(0)}};
  call.sizes.push_back({"WEIGHTED", recipe.inputs() > loss.kClassWeights});
  add_per_row(recipe, std::move(call));
}

}  // namespace tarn::gpu
