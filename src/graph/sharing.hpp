#pragma once

#include "graph/graph.hpp"

/// The exchanges that make several processes, each with a share of a batch, compute what one would.
namespace tarn {

/// Turns the mean and biased variance of this process's samples into those of the whole batch.
Operation merge_moments(const Shard& share, int64_t channels);

/// Sums `vectors` tensors of `length` elements over the processes, at once.
Operation sum_now(const Shard& share, size_t vectors, int64_t length);

/// Moves each exchange that runs in the background up to where its inputs are ready.
void start_exchanges_early(Graph& graph);

}  // namespace tarn
