// Batch norm through cuDNN's classic calls, which take any number of channels.

#include "devices/cuda/cudnn_graph.hpp"
#include "devices/cuda/vendor.hpp"
#include "tensor/numbers.hpp"

namespace tarn::cuda {
namespace {

constexpr float kOne = 1;
constexpr float kZero = 0;

using TensorDescriptor = std::shared_ptr<cudnnTensorStruct>;

/// Channels-last cells, as one column of an image.
TensorDescriptor describe(int64_t cells, int64_t channels) {
  Owned<cudnnTensorDescriptor_t, cudnnDestroyTensorDescriptor> tensor;
  check(cudnnCreateTensorDescriptor(Out(tensor)), "describing a tensor");
  check(cudnnSetTensor4dDescriptor(tensor.get(), CUDNN_TENSOR_NHWC, CUDNN_DATA_FLOAT, 1, static_cast<int>(channels),
                                   static_cast<int>(cells), 1),
        "describing a tensor");
  return tensor;
}

/// What both directions need. The workspace holds the inverse deviations.
struct Normalization {
  Normalization(Compiler& compiler, const Shape& shape, bool forward)
      : channels(shape.channels()),
        values(describe(shape.batch() * shape.cells(), channels)),
        per_channel(describe(1, channels)),
        convert(compiler.compile(OwnKernel{"convert_variance", {{"TO_VARIANCE", forward}}})) {}

  size_t workspace_bytes() const { return to_size(channels) * sizeof(float); }

  int64_t channels;
  TensorDescriptor values;
  TensorDescriptor per_channel;
  std::shared_ptr<gpu::Launcher> convert;
};

}  // namespace

bool Vendor::normalizes(const Shape& shape) { return shape.channels() > 0 && shape.batch() * shape.cells() > 1; }

Kernel Vendor::batch_norm(const Shape& shape, double eps) {
  const Normalization norm(compiler_, shape, true);
  const auto launch = [norm, eps, handle = cudnn()](const Operands& at) {
    check(cudnnBatchNormalizationForwardTraining(
              handle, CUDNN_BATCHNORM_SPATIAL, &kOne, &kZero, norm.values.get(), at.inputs[0].pointer(),
              norm.values.get(), at.outputs[0].pointer(), norm.per_channel.get(), at.inputs[1].pointer(),
              at.inputs[2].pointer(), 1, nullptr, nullptr, eps, at.outputs[1].pointer(), at.workspace.pointer()),
          "normalising a batch");
    launch_over(*norm.convert, norm.channels, {at.workspace, at.outputs[2], static_cast<float>(eps)});
  };
  return {"cudnn", launch, norm.workspace_bytes()};
}

Kernel Vendor::batch_norm_grad(const Shape& shape, double eps) {
  const Normalization norm(compiler_, shape, false);
  const auto launch = [norm, eps, handle = cudnn()](const Operands& at) {
    launch_over(*norm.convert, norm.channels, {at.inputs[4], at.workspace, static_cast<float>(eps)});
    check(cudnnBatchNormalizationBackward(handle, CUDNN_BATCHNORM_SPATIAL, &kOne, &kZero, &kOne, &kZero,
                                          norm.values.get(), at.inputs[1].pointer(), norm.values.get(),
                                          at.inputs[0].pointer(), norm.values.get(), at.outputs[0].pointer(),
                                          norm.per_channel.get(), at.inputs[2].pointer(), at.outputs[1].pointer(),
                                          at.outputs[2].pointer(), eps, at.inputs[3].pointer(), at.workspace.pointer()),
          "taking the gradient of batch norm");
  };
  return {"cudnn", launch, norm.workspace_bytes()};
}

}  // namespace tarn::cuda
