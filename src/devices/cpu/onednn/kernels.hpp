#pragma once

#include "devices/cpu/onednn/primitive.hpp"
#include "devices/cpu/task.hpp"

/// Each function is a Candidate that needs a OneThread around it and may throw dnnl::error.
namespace tarn::cpu::onednn {

constexpr const char* kProvider = "onednn";
/// The input of one call of a memory-bound primitive, so that it stays in cache.
constexpr int64_t kChunkFloats = 32 << 10;

bool add_convolution(const Node& node, TaskList& list);
bool add_pooling(const Node& node, TaskList& list);
bool add_batch_norm(const Node& node, TaskList& list);
bool add_matmul(const Node& node, TaskList& list);

}  // namespace tarn::cpu::onednn
