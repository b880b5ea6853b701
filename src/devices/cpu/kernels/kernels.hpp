#pragma once

#include "devices/cpu/task.hpp"

/// Tarn's own CPU kernels. Each function is a Candidate.
namespace tarn::cpu {

bool add_map(const Node& node, TaskList& list);
bool add_sum(const Node& node, TaskList& list);
/// Moments, and the Sum and the Map of batch norm's backward pass.
bool add_batch_norm(const Node& node, TaskList& list);
bool add_matmul(const Node& node, TaskList& list);
bool add_batch_matmul(const Node& node, TaskList& list);
bool add_reduce(const Node& node, TaskList& list);
bool add_resample(const Node& node, TaskList& list);
/// All three passes of dense and depthwise convolutions.
bool add_convolution(const Node& node, TaskList& list);
bool add_scale_filters(const Node& node, TaskList& list);
bool add_conv_pool(const Node& node, TaskList& list);
/// A convolution's gradients, straight from the mask of the pooling after it.
bool add_sparse_grad(const Node& node, TaskList& list);
/// Max and average pooling of float32, and their gradients.
bool add_pooling(const Node& node, TaskList& list);
/// The same for one channel, with vectors along the width.
bool add_plane_pooling(const Node& node, TaskList& list);
/// Every other pooling, and unpooling.
bool add_scalar_pooling(const Node& node, TaskList& list);
bool add_softmax(const Node& node, TaskList& list);
bool add_cross_entropy(const Node& node, TaskList& list);
/// Rearrange, Concat and Slice.
bool add_rearranging(const Node& node, TaskList& list);
/// Uniform and Increment.
bool add_random(const Node& node, TaskList& list);
bool add_augment(const Node& node, TaskList& list);
bool add_exchange(const Node& node, TaskList& list);

/// Whether there is a kernel for a fused operation, and it beats the separate ones.
bool suits_fusion(const Operation& fused, int64_t batch, int64_t threads);

}  // namespace tarn::cpu
