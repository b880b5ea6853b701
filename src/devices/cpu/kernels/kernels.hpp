#pragma once

#include "devices/cpu/task.hpp"

/// Tarn's own CPU kernels.
namespace tarn::cpu {

#define TARN_DECLARE(Name) void add(const op::Name& operation, const Node& node, TaskList& list);
TARN_FOR_EACH_OPERATION(TARN_DECLARE)
TARN_DECLARE(Exchange)
TARN_DECLARE(LayerNorm)
TARN_DECLARE(LayerNormGrad)
TARN_DECLARE(Attention)
TARN_DECLARE(AttentionGrad)
TARN_DECLARE(ScaleFilters)
TARN_DECLARE(ConvPool)
TARN_DECLARE(ConvPoolInputGrad)
TARN_DECLARE(ConvPoolWeightGrad)
#undef TARN_DECLARE

/// Kernels for special cases. Each returns false if the node is not for it.
bool add_norm_sums(const op::Sum& sum, const Node& node, TaskList& list);
bool add_norm_grad(const op::Map& map, const Node& node, TaskList& list);
/// Max and average pooling of one channel, with vectors along the width.
bool add_plane_pooling(const op::Pooling& pooling, const Node& node, TaskList& list);

/// The poolings that have no vector kernel.
void add_scalar_pooling(const op::Pool& pool, const Node& node, TaskList& list);
void add_scalar_unpooling(const op::Unpool& unpool, const Node& node, TaskList& list);
void add_scalar_unpooling(const op::UnpoolGrad& unpool, const Node& node, TaskList& list);
void add_lp_grad(const op::PoolGrad& pool, const Node& node, TaskList& list);

/// Whether there is a kernel for a fused operation, and it beats the separate ones.
bool suits_fusion(const Operation& fused, int64_t batch, int64_t threads);

}  // namespace tarn::cpu
