// The choice of library, and cuBLAS.

#include "devices/cuda/vendor.hpp"

#include "devices/cuda/products.hpp"
#include "tensor/fail.hpp"

namespace tarn::cuda {
namespace {

/// Products that overlap need a workspace each. This is the size that NVIDIA advises before Hopper.
constexpr size_t kCublasWorkspaceBytes = 4 << 20;

void check_cublas(cublasStatus_t status, std::string_view doing) {
  if (status != CUBLAS_STATUS_SUCCESS) fail("cuBLAS failed while {}: {}", doing, cublasGetStatusString(status));
}

void create_cublas(cublasHandle_t* handle) { check_cublas(cublasCreate(handle), "starting"); }

}  // namespace

// The libraries add in float32, in an order that they do not state, and take a whole batch in one call.
bool Vendor::sums_too_many(const Graph& graph, const Node& node) const {
  if (has_long_sums(graph, node)) return true;
  const auto task = convolution_pass(graph, node);
  if (task && task->pass != Pass::WeightGrad) {
    const auto& [window, ins, outs, groups] = task->conv;
    return window.taps() * ((task->pass == Pass::Forward ? ins : outs) / groups) > kLongestPlainSum;
  }
  const bool sums_batch = task || node.as<op::BatchNorm>() != nullptr || node.as<op::BatchNormGrad>() != nullptr;
  // With tf32 the user has traded digits for speed, and most layers of a real-size model pass this limit.
  if (!sums_batch || options_.tf32) return false;
  const Shape& rows = graph.input(node, 0).shape;
  return rows.batch() * rows.positions() > kLongestPlainSum;
}

std::optional<Kernel> Vendor::prepare(const Graph& graph, const Node& node) {
  if (node.inputs.empty() || sums_too_many(graph, node)) return std::nullopt;
  if (const auto* pool = node.as<op::Pool>()) return pooling(graph, node, *pool);
  if (const auto* pool = node.as<op::PoolGrad>()) return pooling(graph, node, *pool);
  if (const auto* norm = node.as<op::BatchNorm>()) return batch_norm(graph.input(node, 0).shape, norm->eps);
  if (const auto* norm = node.as<op::BatchNormGrad>()) return batch_norm_grad(graph.input(node, 0).shape, norm->eps);
  const auto* product = node.as<op::MatMul>();
  std::optional<Kernel> kernel = product != nullptr ? matmul(graph, node, *product) : convolution(graph, node);
  return kernel ? std::optional(with_bias(std::move(*kernel), graph, node)) : std::nullopt;
}

const Cudnn& Vendor::cudnn() {
  const std::lock_guard lock(starting_);
  return cudnn_ ? *cudnn_ : cudnn_.emplace(compiler_.stream());
}

cublasHandle_t Vendor::cublas() {
  const std::lock_guard lock(starting_);
  if (cublas_) return cublas_->get();
  cublasHandle_t handle = cublas_.emplace(compiler_.stream().gpu(), create_cublas).get();
  try {
    check_cublas(cublasSetStream(handle, compiler_.stream().get()), "starting");
    check_cublas(cublasSetMathMode(handle, options_.tf32 ? CUBLAS_TF32_TENSOR_OP_MATH : CUBLAS_DEFAULT_MATH),
                 "starting");
  } catch (const Error&) {
    cublas_.reset();
    throw;
  }
  return handle;
}

Kernel Vendor::matmul(const Graph& graph, const Node& node, const op::MatMul& product) {
  const auto size = [](const GraphValue& matrix, int axis) { return static_cast<int>(matrix.shape[axis]); };
  const auto operation = [](bool transposed) { return transposed ? CUBLAS_OP_T : CUBLAS_OP_N; };
  const int rows = size(graph.output(node, 0), 0);
  const int columns = size(graph.output(node, 0), 1);
  const int depth = size(graph.input(node, op::MatMul::kA), product.transpose_a ? 0 : 1);
  const int a_pitch = size(graph.input(node, op::MatMul::kA), 1);
  const int b_pitch = size(graph.input(node, op::MatMul::kB), 1);
  const auto launch = [=, handle = cublas()](const Operands& at) {
    const float one = 1;
    const float zero = 0;
    check_cublas(cublasSetWorkspace(handle, at.workspace.pointer(), kCublasWorkspaceBytes), "multiplying matrices");
    // cuBLAS is column-major, so it computes the transposed result from the operands in reverse.
    check_cublas(
        cublasSgemm(handle, operation(product.transpose_b), operation(product.transpose_a), columns, rows, depth, &one,
                    at.inputs[op::MatMul::kB].pointer<float>(), b_pitch, at.inputs[op::MatMul::kA].pointer<float>(),
                    a_pitch, &zero, at.outputs[0].pointer<float>(), columns),
        "multiplying matrices");
  };
  return {"cublas", launch, kCublasWorkspaceBytes};
}

Kernel Vendor::with_bias(Kernel kernel, const Graph& graph, const Node& node) {
  if (node.inputs.size() < 3) return kernel;
  kernel.launch = [multiply = std::move(kernel.launch), add = compiler_.compile(OwnKernel{"add_bias"}),
                   shape = graph.output(node, 0).shape](const Operands& at) {
    multiply(at);
    launch_over(*add, shape.elements(),
                {at.inputs[op::MatMul::kBias], at.outputs[0], static_cast<int32_t>(shape.channels())});
  };
  return kernel;
}

}  // namespace tarn::cuda
