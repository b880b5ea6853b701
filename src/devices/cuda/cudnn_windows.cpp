// Convolution and pooling through cuDNN's graph API.

#include <algorithm>
#include <limits>

#include "devices/cuda/cudnn_graph.hpp"
#include "devices/cuda/products.hpp"
#include "devices/cuda/vendor.hpp"

namespace tarn::cuda {
namespace {

/// The attributes of one pass of a convolution. `first` and `second` go with the node's inputs.
struct PassNames {
  cudnnBackendDescriptorType_t operation;
  Descriptor::Attribute convolution, first, second, result, alpha, beta;
};

constexpr std::array<PassNames, 3> kPasses{{
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC,
     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W,
     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA,
     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA},
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA},
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_BETA},
}};

/// The only engine that writes a mask or takes a pooling's gradient carries the note TENSOR_CORE, but a pooling has no
/// product for it to round. Each of its variants takes seconds to compile, so there is no search.
constexpr EngineChoice kPoolingEngines{.may_round = true};

/// cuDNN takes two or three spatial axes.
int64_t rank_of(const Window& window) { return std::max(window.rank, 2); }

std::vector<int64_t> per_axis(const Window& window, int64_t WindowAxis::*size) {
  std::vector<int64_t> sizes(static_cast<size_t>(rank_of(window)));
  std::ranges::transform(std::span(window.axes).last(sizes.size()), sizes.begin(), size);
  return sizes;
}

bool crops(const WindowAxis& axis) { return axis.before < 0 || axis.after < 0; }

/// A pooling as cuDNN states it: sliding windows, with the overhang of ceil mode as more padding.
struct Resampling {
  Window window;
  cudnnResampleMode_t mode;
};

std::optional<Resampling> resampling_of(const op::Pooling& pool) {
  Window window = pool.window;
  bool padded = false;
  bool overhangs = false;
  for (WindowAxis& axis : window.axes) {
    if (crops(axis) || axis.dilation != 1 || (axis.adaptive && axis.input % axis.output != 0)) return std::nullopt;
    if (axis.adaptive)
      axis = {.input = axis.input, .output = axis.output, .kernel = axis.kernel, .stride = axis.kernel};
    const int64_t reached = std::max<int64_t>(axis.origin(axis.output - 1) + axis.kernel - axis.input, 0);
    padded = padded || axis.before > 0 || std::min(axis.after, reached) > 0;
    overhangs = overhangs || reached > axis.after;
    axis.after = reached;
  }
  if (pool.kind == op::PoolKind::Max) {
    const bool index_fits =
        window.taps() <= std::numeric_limits<int8_t>::max() || op::mask_type(window) == DType::Int32;
    return index_fits ? std::optional(Resampling{window, CUDNN_RESAMPLE_MAXPOOL}) : std::nullopt;
  }
  if (pool.kind != op::PoolKind::Average || pool.divisor.fixed != 0) return std::nullopt;
  if (!pool.divisor.count_include_pad || !padded) return Resampling{window, CUDNN_RESAMPLE_AVGPOOL_EXCLUDE_PADDING};
  // cuDNN would count the overhang too.
  return overhangs ? std::nullopt : std::optional(Resampling{window, CUDNN_RESAMPLE_AVGPOOL_INCLUDE_PADDING});
}

/// A mask from stochastic pooling, or from outside the graph, may hold `no_winner`, which cuDNN does not define.
bool has_every_winner(const Graph& graph, ValueId mask) {
  return std::ranges::any_of(graph.nodes, [&](const Node& node) {
    return node.writes(mask) && node.as<op::Pool>() != nullptr && node.as<op::Pool>()->kind == op::PoolKind::Max;
  });
}

Descriptor describe(const Resampling& resampling) {
  const auto& [window, mode] = resampling;
  Descriptor descriptor(CUDNN_BACKEND_RESAMPLE_DESCRIPTOR);
  return descriptor.set(CUDNN_ATTR_RESAMPLE_MODE, CUDNN_TYPE_RESAMPLE_MODE, mode)
      .set(CUDNN_ATTR_RESAMPLE_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT)
      .set(CUDNN_ATTR_RESAMPLE_NAN_PROPAGATION, CUDNN_TYPE_NAN_PROPOGATION, CUDNN_PROPAGATE_NAN)
      .set(CUDNN_ATTR_RESAMPLE_PADDING_MODE, CUDNN_TYPE_PADDING_MODE,
           mode == CUDNN_RESAMPLE_MAXPOOL ? CUDNN_NEG_INF_PAD : CUDNN_ZERO_PAD)
      .set(CUDNN_ATTR_RESAMPLE_SPATIAL_DIMS, CUDNN_TYPE_INT64, rank_of(window))
      .set(CUDNN_ATTR_RESAMPLE_WINDOW_DIMS, CUDNN_TYPE_INT64, per_axis(window, &WindowAxis::kernel))
      .set(CUDNN_ATTR_RESAMPLE_STRIDES, CUDNN_TYPE_INT64, per_axis(window, &WindowAxis::stride))
      .set(CUDNN_ATTR_RESAMPLE_PRE_PADDINGS, CUDNN_TYPE_INT64, per_axis(window, &WindowAxis::before))
      .set(CUDNN_ATTR_RESAMPLE_POST_PADDINGS, CUDNN_TYPE_INT64, per_axis(window, &WindowAxis::after))
      .finalize();
}

Descriptor describe(const op::Convolution& conv) {
  const Window& window = conv.window;
  Descriptor descriptor(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR);
  return descriptor.set(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT)
      .set(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE, CUDNN_CROSS_CORRELATION)
      .set(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, CUDNN_TYPE_INT64, rank_of(window))
      .set(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, CUDNN_TYPE_INT64, per_axis(window, &WindowAxis::stride))
      .set(CUDNN_ATTR_CONVOLUTION_DILATIONS, CUDNN_TYPE_INT64, per_axis(window, &WindowAxis::dilation))
      .set(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, CUDNN_TYPE_INT64, per_axis(window, &WindowAxis::before))
      .set(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, CUDNN_TYPE_INT64, per_axis(window, &WindowAxis::after))
      .finalize();
}

}  // namespace

std::optional<Kernel> Vendor::convolution(const Graph& graph, const Node& node) {
  const std::optional<ConvolutionPass> task = convolution_pass(graph, node);
  if (!task || std::ranges::any_of(task->conv.window.axes, crops)) return std::nullopt;
  const PassNames& names = kPasses[static_cast<size_t>(task->pass)];
  CudnnOperation operation(names.operation, graph, node);
  operation.descriptor.set(names.convolution, describe(task->conv))
      .set(names.alpha, CUDNN_TYPE_FLOAT, 1.0F)
      .set(names.beta, CUDNN_TYPE_FLOAT, 0.0F);
  operation.bind_input(names.first, 0);
  operation.bind_input(names.second, 1);
  operation.bind_output(names.result, 0);
  return operation.plan(cudnn(), {.may_round = options_.tf32, .search = options_.search});
}

std::optional<Kernel> Vendor::pooling(const Graph& graph, const Node& node, const op::Pooling& pool) {
  const std::optional<Resampling> resampling = resampling_of(pool);
  const GraphValue& result = graph.output(node, 0);
  if (!resampling || result.dtype != DType::Float32) return std::nullopt;
  const bool is_max = pool.kind == op::PoolKind::Max;

  if (node.as<op::PoolGrad>() != nullptr) {
    if (is_max && !has_every_winner(graph, node.inputs[op::PoolGrad::kMask])) return std::nullopt;
    CudnnOperation backward(CUDNN_BACKEND_OPERATION_RESAMPLE_BWD_DESCRIPTOR, graph, node);
    backward.descriptor.set(CUDNN_ATTR_OPERATION_RESAMPLE_BWD_DESC, describe(*resampling))
        .set(CUDNN_ATTR_OPERATION_RESAMPLE_BWD_ALPHA, CUDNN_TYPE_DOUBLE, 1.0)
        .set(CUDNN_ATTR_OPERATION_RESAMPLE_BWD_BETA, CUDNN_TYPE_DOUBLE, 0.0);
    backward.bind_input(CUDNN_ATTR_OPERATION_RESAMPLE_BWD_DYDESC, 0);
    if (is_max) backward.bind_input(CUDNN_ATTR_OPERATION_RESAMPLE_BWD_IDXDESC, 1);
    backward.bind_output(CUDNN_ATTR_OPERATION_RESAMPLE_BWD_DXDESC, 0);
    return backward.plan(cudnn(), kPoolingEngines);
  }

  const bool has_mask = node.outputs.size() > 1;
  CudnnOperation forward(CUDNN_BACKEND_OPERATION_RESAMPLE_FWD_DESCRIPTOR, graph, node);
  forward.descriptor.set(CUDNN_ATTR_OPERATION_RESAMPLE_FWD_DESC, describe(*resampling))
      .set(CUDNN_ATTR_OPERATION_RESAMPLE_FWD_ALPHA, CUDNN_TYPE_DOUBLE, 1.0)
      .set(CUDNN_ATTR_OPERATION_RESAMPLE_FWD_BETA, CUDNN_TYPE_DOUBLE, 0.0);
  forward.bind_input(CUDNN_ATTR_OPERATION_RESAMPLE_FWD_XDESC, 0);
  forward.bind_output(CUDNN_ATTR_OPERATION_RESAMPLE_FWD_YDESC, 0);
  if (has_mask) forward.bind_output(CUDNN_ATTR_OPERATION_RESAMPLE_FWD_IDXDESC, 1);
  std::optional<Kernel> kernel = forward.plan(cudnn(), kPoolingEngines);
  if (!kernel || !is_max) return kernel;

  const auto mask_bytes = static_cast<int64_t>(has_mask ? size_of(op::mask_type(pool.window)) : 0);
  const OwnKernel repair{
      "repair_max", {{"CHANNELS", result.shape.channels()}, {"MASK_BYTES", mask_bytes}}, resampling->window};
  kernel->launch = [resample = std::move(kernel->launch), repairer = compiler_.compile(repair),
                    count = result.shape.elements()](const Operands& at) {
    resample(at);
    launch_over(*repairer, count, {at.inputs[0], at.outputs[0], at.outputs.back()});
  };
  return kernel;
}

}  // namespace tarn::cuda
