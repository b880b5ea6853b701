#include "devices/cuda/products.hpp"

#include <algorithm>
#include <numeric>

#include "tensor/numbers.hpp"

namespace tarn::cuda {
namespace {

/// The sums that a thread of a depthwise weight gradient keeps, in registers and then in shared memory.
constexpr int64_t kMostDepthwiseSums = 36;
constexpr int64_t kDepthwiseStrip = 4;
constexpr int64_t kDepthwiseLanes = 8;
constexpr int64_t kMostBlocksAlongYz = 65535;
/// Keeps every rounded-up size and coordinate within the kernels' 32-bit integers.
constexpr int64_t kLargestSize = 1 << 30;

/// A kernel that takes (a, b, bias, out) and writes `splits` arrays, which add up to the result.
struct SplitKernel {
  OwnKernel kernel;
  std::array<int64_t, 3> grid;
  int64_t splits;
};

/// A matrix product is a pass of a convolution whose window is one position, unless both operands are transposed.
std::optional<ConvolutionPass> matmul_pass(const Graph& graph, const Node& node) {
  const auto* product = node.as<op::MatMul>();
  if (product == nullptr || (product->transpose_a && product->transpose_b)) return std::nullopt;
  const Shape& a = graph.input(node, 0).shape;
  const int64_t columns = graph.output(node, 0).shape[1];
  const bool has_bias = node.inputs.size() > 2;
  if (product->transpose_b) return ConvolutionPass{{{}, a[1], columns}, Pass::Forward, a[0], has_bias};
  return ConvolutionPass{
      {{}, columns, a[1]}, product->transpose_a ? Pass::WeightGrad : Pass::InputGrad, a[0], has_bias};
}

std::optional<Product> product_of(const ConvolutionPass& task) {
  const auto& [window, ins, outs, groups] = task.conv;
  const int64_t rows = task.batch * window.output_positions();
  if (task.pass == Pass::Forward) return Product{task.pass, rows, outs, window.taps() * ins, 1, ins, ins};
  if (task.pass == Pass::WeightGrad) return Product{task.pass, outs, window.taps() * ins, rows, 1, outs, ins};
  Product product{task.pass, task.batch, ins, outs, 1, outs, ins};
  for (const WindowAxis& axis : window.axes) {
    if (axis.stride > 1 && axis.dilation > 1) return std::nullopt;
    product.m *= ceil_div(axis.input, axis.stride);
    product.k *= ceil_div(axis.kernel, axis.stride);
    product.phases *= axis.stride;
    if (product.phases > kMostBlocksAlongYz) return std::nullopt;
  }
  return product;
}

std::optional<SplitKernel> dense(const ConvolutionPass& task, const Capacity& capacity) {
  const std::optional<Product> product = product_of(task);
  if (!product) return std::nullopt;
  const Tiling tiling = choose_tiling(*product, capacity);
  const gpu::Constants constants{{"INS", task.conv.in_channels}, {"OUTS", task.conv.out_channels},
                                 {"TILE_M", tiling.tile_m},      {"TILE_N", tiling.tile_n},
                                 {"TILE_K", tiling.tile_k},      {"THREAD_M", tiling.thread_m},
                                 {"THREAD_N", tiling.thread_n},  {"STAGES", tiling.stages}};
  return SplitKernel{{"product", constants, task.conv.window, tiling.threads, to_size(tiling.shared_bytes(*product))},
                     {tiling.tiles(*product), tiling.splits, product->phases},
                     tiling.splits};
}

std::optional<SplitKernel> depthwise(const ConvolutionPass& task, const Capacity& capacity) {
  const auto& [window, ins, outs, groups] = task.conv;
  if (ins != groups || outs != groups || window.taps() > kMostDepthwiseSums) return std::nullopt;
  const int64_t width = window.taps() * 4 <= kMostDepthwiseSums ? std::gcd(groups, 4) : 1;
  const int64_t lanes = kDepthwiseLanes * 4 / width;
  const int64_t columns = ceil_div(groups, lanes * width);
  if (columns > kMostBlocksAlongYz) return std::nullopt;
  const auto size = task.pass == Pass::InputGrad ? &WindowAxis::input : &WindowAxis::output;
  const int64_t strips =
      task.batch * window.axes[0].*size * window.axes[1].*size * ceil_div(window.axes[2].*size, kDepthwiseStrip);
  int64_t blocks = ceil_div(strips, OwnKernel::kThreads / lanes);
  if (task.pass == Pass::WeightGrad) blocks = std::min(blocks, ceil_div(2 * capacity.multiprocessors, columns));
  const gpu::Constants constants{{"CHANNELS", groups}, {"WIDTH", width}, {"LANES", lanes}, {"STRIP", kDepthwiseStrip}};
  return SplitKernel{
      {"depthwise", constants, window}, {blocks, columns, 1}, task.pass == Pass::WeightGrad ? blocks : 1};
}

bool fits_indices(const Graph& graph, const Node& node, const Window& window) {
  const auto fits = [&](ValueId value) { return graph.values[value].shape.elements() <= kLargestSize; };
  const auto is_plain = [](const WindowAxis& axis) {
    return axis.before >= 0 && axis.after >= 0 && (axis.input + axis.before + axis.after) <= kLargestSize / axis.stride;
  };
  return std::ranges::all_of(node.inputs, fits) && fits(node.outputs[0]) && std::ranges::all_of(window.axes, is_plain);
}

}  // namespace

std::optional<ConvolutionPass> convolution_pass(const Graph& graph, const Node& node) {
  const auto pass_of = [&](const op::Convolution& conv, Pass pass) {
    return ConvolutionPass{conv, pass, graph.input(node, 0).shape.batch(), node.inputs.size() > 2};
  };
  if (const auto* conv = node.as<op::Conv>()) return pass_of(*conv, Pass::Forward);
  if (const auto* conv = node.as<op::ConvInputGrad>()) return pass_of(*conv, Pass::InputGrad);
  if (const auto* conv = node.as<op::ConvWeightGrad>()) return pass_of(*conv, Pass::WeightGrad);
  return std::nullopt;
}

std::optional<Kernel> own_product(Compiler& compiler, const Graph& graph, const Node& node) {
  const auto task = node.as<op::MatMul>() != nullptr ? matmul_pass(graph, node) : convolution_pass(graph, node);
  if (!task || !fits_indices(graph, node, task->conv.window)) return std::nullopt;
  const cudaDeviceProp& gpu = compiler.stream().properties();
  const Capacity capacity{gpu.multiProcessorCount, static_cast<int64_t>(gpu.sharedMemPerMultiprocessor),
                          static_cast<int64_t>(gpu.sharedMemPerBlockOptin)};
  std::optional<SplitKernel> split = task->conv.groups == 1 ? dense(*task, capacity) : depthwise(*task, capacity);
  if (!split) return std::nullopt;

  const int64_t splits = split->splits;
  gpu::Constants& constants = split->kernel.constants;
  constants.insert(constants.end(), {{"PASS", static_cast<int64_t>(task->pass)},
                                     {"BATCH", task->batch},
                                     {"BIAS", task->has_bias},
                                     {"SPLITS", splits}});
  const auto multiply = compiler.compile(split->kernel);
  const gpu::Grid grid{to_size(split->grid[0]), to_size(split->grid[1]), to_size(split->grid[2])};

  const GraphValue& result = graph.output(node, 0);
  const int64_t count = result.shape.elements();
  const int64_t columns = splits <= 4 ? 256 : (splits <= 64 ? 32 : 8);
  const OwnKernel adder{"add_parts", {{"PARTS", splits}, {"COUNT", count}, {"COLUMNS", columns}}};
  const auto add = splits > 1 ? compiler.compile(adder) : nullptr;
  const auto launch = [=](const Operands& at) {
    const Address target = add ? at.workspace : at.outputs[0];
    multiply->launch(grid, std::array<gpu::Argument, 4>{at.inputs[0], at.inputs[1], at.inputs.back(), target});
    if (add)
      add->launch({to_size(ceil_div(count, columns)), 1, 1}, std::array<gpu::Argument, 2>{target, at.outputs[0]});
  };
  return Kernel{"tarn " + split->kernel.name, launch, add ? to_size(splits) * result.bytes() : 0};
}

}  // namespace tarn::cuda
