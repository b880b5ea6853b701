// Batch norm through cuDNN's classic calls, which take any number of channels.

#include <algorithm>

#include "devices/cuda/cudnn_graph.hpp"
#include "devices/cuda/vendor.hpp"
#include "tensor/numbers.hpp"

namespace tarn::cuda {
namespace {

constexpr float kOne = 1;
constexpr float kZero = 0;

using TensorDescriptor = std::shared_ptr<cudnnTensorStruct>;

/// Larger batches have been reported as unsupported.
constexpr int64_t kLargestBatch = 65535;

/// The positions of each sample become one column of an image.
TensorDescriptor describe(const Shape& shape, cudnnTensorFormat_t format) {
  Owned<cudnnTensorDescriptor_t, cudnnDestroyTensorDescriptor> tensor;
  check(cudnnCreateTensorDescriptor(Out(tensor)), "describing a tensor");
  check(cudnnSetTensor4dDescriptor(tensor.get(), format, CUDNN_DATA_FLOAT, static_cast<int>(shape.batch()),
                                   static_cast<int>(shape.channels()), static_cast<int>(shape.positions()), 1),
        "describing a tensor");
  return tensor;
}

/// What both directions need. The workspace holds the inverse deviations.
struct Normalization {
  Normalization(Compiler& compiler, const Shape& shape, bool forward)
      : channels(shape.channels()),
        values(describe(shape, CUDNN_TENSOR_NHWC)),
        per_channel(describe({1, channels}, CUDNN_TENSOR_NCHW)),
        convert(compiler.compile(OwnKernel{"convert_variance", {{"TO_VARIANCE", forward}}})) {}

  size_t workspace_bytes() const { return to_size(channels) * sizeof(float); }

  int64_t channels;
  TensorDescriptor values;
  TensorDescriptor per_channel;
  std::shared_ptr<gpu::Launcher> convert;
};

}  // namespace

bool Vendor::takes_every_batch_norm(const Graph& graph) const {
  return std::ranges::all_of(graph.nodes, [&](const Node& node) {
    if (node.as<op::BatchNorm>() == nullptr && node.as<op::BatchNormGrad>() == nullptr) return true;
    const Shape& shape = graph.input(node, 0).shape;
    return shape.channels() > 0 && shape.batch() <= kLargestBatch && shape.batch() * shape.positions() > 1 &&
           !sums_too_many(graph, node);
  });
}

Kernel Vendor::batch_norm(const Shape& shape, double eps) {
  const Normalization norm(compiler_, shape, true);
  const auto launch = [norm, eps, handle = cudnn().handle.get()](const Operands& at) {
    check(cudnnBatchNormalizationForwardTraining(
              handle, CUDNN_BATCHNORM_SPATIAL, &kOne, &kZero, norm.values.get(), at.inputs[op::BatchNorm::kX].pointer(),
              norm.values.get(), at.outputs[op::BatchNorm::kY].pointer(), norm.per_channel.get(),
              at.inputs[op::BatchNorm::kWeight].pointer(), at.inputs[op::BatchNorm::kBias].pointer(), 1, nullptr,
              nullptr, eps, at.outputs[op::BatchNorm::kMean].pointer(), at.workspace.pointer()),
          "normalising a batch");
    launch_over(*norm.convert, norm.channels,
                {at.workspace, at.outputs[op::BatchNorm::kVariance], static_cast<float>(eps)});
  };
  return {"cudnn", launch, norm.workspace_bytes()};
}

Kernel Vendor::batch_norm_grad(const Shape& shape, double eps) {
  const Normalization norm(compiler_, shape, false);
  const auto launch = [norm, eps, handle = cudnn().handle.get()](const Operands& at) {
    launch_over(*norm.convert, norm.channels,
                {at.inputs[op::BatchNormGrad::kVariance], at.workspace, static_cast<float>(eps)});
    check(cudnnBatchNormalizationBackward(handle, CUDNN_BATCHNORM_SPATIAL, &kOne, &kZero, &kOne, &kZero,
                                          norm.values.get(), at.inputs[op::BatchNormGrad::kX].pointer(),
                                          norm.values.get(), at.inputs[op::BatchNormGrad::kGrad].pointer(),
                                          norm.values.get(), at.outputs[op::BatchNormGrad::kXGrad].pointer(),
                                          norm.per_channel.get(), at.inputs[op::BatchNormGrad::kWeight].pointer(),
                                          at.outputs[op::BatchNormGrad::kWeightGrad].pointer(),
                                          at.outputs[op::BatchNormGrad::kBiasGrad].pointer(), eps,
                                          at.inputs[op::BatchNormGrad::kMean].pointer(), at.workspace.pointer()),
          "taking the gradient of batch norm");
  };
  return {"cudnn", launch, norm.workspace_bytes()};
}

}  // namespace tarn::cuda
