#include <algorithm>
#include <cstdlib>

#include "devices/gpu/operations.hpp"
#include "tensor/fail.hpp"

namespace tarn::gpu {
namespace {

using op::PoolKind;

int64_t code_of(DType dtype) { return static_cast<int64_t>(dtype); }

/// A kernel of kernels/pooling.cl that takes the node's tensors in order, with stand-ins up to `outputs` outputs.
Call pooling_call(const Recipe& recipe, std::string kernel, const Window& window, size_t outputs = 1) {
  Call call{std::move(kernel), {"window", "elements", "pooling"}};
  for (size_t i = 0; i < recipe.inputs(); ++i) call.parameters.emplace_back(recipe.input(i));
  for (size_t i = 0; i < outputs; ++i) call.parameters.emplace_back(recipe.output(i));
  call.constants = {{"FLOAT32", code_of(DType::Float32)},
                    {"FLOAT16", code_of(DType::Float16)},
                    {"BFLOAT16", code_of(DType::BFloat16)},
                    {"INT8", code_of(DType::Int8)},
                    {"ELEMENT_TYPE", code_of(recipe.output_value(0).dtype)},
                    {"WIDE_MASK", op::mask_type(window) == DType::Int32},
                    {"LONG_WINDOWS", recipe.has_long_sums()}};
  if (outputs > 1) call.sizes.push_back({"HAS_MASK", recipe.outputs() > 1});
  describe_window(call, window);
  return call;
}

void add_pooling(Recipe& recipe, Call call, const op::Pooling& pool) {
  const GraphValue& result = recipe.output_value(0);
  if (pool.kind == PoolKind::Lp) call.parameters.emplace_back(static_cast<float>(pool.norm));
  if (pool.kind == PoolKind::Average) {
    call.parameters.emplace_back(static_cast<float>(pool.divisor.fixed));
    call.sizes.push_back({"WITH_PADDING", pool.divisor.count_include_pad});
  }
  const bool takes_vectors = pool.kind == PoolKind::Max || pool.kind == PoolKind::Average;
  if (takes_vectors && result.dtype == DType::Float32) call.lanes = recipe.lanes_for(result.shape.channels(), 16);
  recipe.add_over(std::move(call), result.shape);
}

}  // namespace

void describe_window(Call& call, const Window& window) {
  for (size_t i = 0; i < window.axes.size(); ++i) {
    const WindowAxis& axis = window.axes[i];
    const int64_t extent = axis.input + std::abs(axis.before) + std::abs(axis.after) + axis.span();
    if (extent > Shape::kMaxElements)
      fail("a window that spans {} positions is past this device's 32-bit indices", extent);
    const int64_t last = axis.origin(axis.output - 1) + axis.span();
    const bool clipped = axis.before > 0 || last > axis.input + std::min<int64_t>(axis.after, 0);
    for (const Constant& size : Constants{{"INPUT", axis.input},
                                          {"OUTPUT", axis.output},
                                          {"TAPS", axis.kernel},
                                          {"STRIDE", axis.stride},
                                          {"DILATION", axis.dilation},
                                          {"BEFORE", axis.before},
                                          {"AFTER", axis.after},
                                          {"ADAPTIVE", axis.adaptive},
                                          {"CLIPPED", clipped}}) {
      call.sizes.push_back({fmt::format("{}_{}", "ZYX"[i], size.name), size.value});
    }
  }
}

void add(Recipe& recipe, const op::Pool& pool) {
  const bool has_winner = pool.kind == PoolKind::Max || pool.kind == PoolKind::Stochastic;
  add_pooling(recipe, pooling_call(recipe, name_of(pool), pool.window, has_winner ? 2 : 1), pool);
}

void add(Recipe& recipe, const op::PoolGrad& pool) {
  add_pooling(recipe, pooling_call(recipe, name_of(pool), pool.window), pool);
}

void add(Recipe& recipe, const op::Unpool& unpool) {
  add_pooling(recipe, pooling_call(recipe, op::Unpool::kName, unpool.window), {PoolKind::Max, unpool.window});
}

void add(Recipe& recipe, const op::UnpoolGrad& unpool) {
  recipe.add_over(pooling_call(recipe, op::UnpoolGrad::kName, unpool.window), recipe.output_value(0).shape);
}

}  // namespace tarn::gpu
