#pragma once

#include <functional>

#include "graph/graph.hpp"

/// Rewrites that keep a graph's results, up to rounding. A device applies those that suit it, in this order.
namespace tarn {

/// Removes the nodes, masks and formulas whose results nothing uses.
void drop_dead_work(Graph& graph);

/// Replaces BatchNorm and BatchNormGrad by Moments, Sum and Map, and with a `share`, exchanges.
void lower_batch_norm(Graph& graph, const Shard& share = {});

/// Cuts each Map and Sum that has more than `most` inputs and outputs into several.
void split_wide_formulas(Graph& graph, size_t most);

/// Whether a device wants a fused operation on a batch of this size.
using AcceptFusion = std::function<bool(const Operation& fused, int64_t batch)>;

/// Makes one Rearrange of two in a row.
void fuse_rearranges(Graph& graph);

/// Moves the scale and shift of batch norm in inference into the steady weights of the convolution before it.
void fold_batch_norm(Graph& graph);

/// Moves work from before a max pooling to its smaller output: ReLU, ReLU's gradient and the sum that gives a bias
/// its gradient.
void shrink_around_max_pool(Graph& graph);

/// Makes ConvPool, ConvPoolInputGrad and ConvPoolWeightGrad wherever `accept` takes the fused operation.
void fuse_conv_pool(Graph& graph, const AcceptFusion& accept);

/// Lets a convolution apply the ReLU or ReLU6 that alone reads it, wherever `accept` takes the fused operation.
void fuse_conv_relu(Graph& graph, const AcceptFusion& accept);

/// Inlines a Map into the Map or Sum of the same shape that alone reads it.
void fuse_maps(Graph& graph);

/// Inlines the gradient of a ReLU or ReLU6 into the formulas that read it, if they all read what that ReLU was computed
/// from. Batch norm's backward pass does, so the gradient between the two is never stored.
void repeat_relu_test(Graph& graph);

/// Removes the Rearranges that keep the order of memory, such as most reshapes. Returns for each value the one whose
/// memory it must then use.
std::vector<ValueId> drop_plain_copies(Graph& graph);

}  // namespace tarn
