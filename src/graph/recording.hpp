#pragma once

#include "graph/graph.hpp"
#include "tensor/device_memory.hpp"

namespace tarn {

/// The work of one call of a function, without what no result needs.
struct RecordedCall {
  RecordedCall(const Device& device, const std::function<Tensors()>& body, const Shard& share);

  Graph graph;
  /// The real tensors, indexed by `GraphValue::binding`.
  Tensors bound;
  Tensors outputs;
  /// The storages from this number on were made during the call, or later.
  uint64_t first_storage = Storage::count + 1;
};

/// Throws unless two calls in a row did the same work on the same tensors, so that replaying one stands for calling
/// again. Returns the tensors from outside that they write.
Tensors check_repeats(const RecordedCall& first, const RecordedCall& second);

}  // namespace tarn
