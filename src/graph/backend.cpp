#include "graph/backend.hpp"

#include <algorithm>
#include <utility>

#include "graph/random.hpp"

namespace tarn {
namespace {

size_t hash_of(const Graph& graph) {
  uint64_t hash = 0;
  for (const Node& node : graph.nodes) hash = random::derive(hash, node.operation.index());
  for (const GraphValue& value : graph.values) hash = random::derive(hash, value.bytes());
  return hash;
}

int64_t positions_of(const Graph& graph) {
  int64_t most = 0;
  for (const GraphValue& value : graph.values) most = std::max(most, value.shape.positions());
  return most;
}

}  // namespace

void Backend::run_eagerly(const Graph& graph, std::span<const Address> tensors) {
  const std::lock_guard lock(eager_mutex_);
  const size_t hash = hash_of(graph);
  const auto cached =
      std::ranges::find_if(cache_, [&](const CachedPlan& entry) { return entry.hash == hash && entry.graph == graph; });
  if (cached != cache_.end()) {
    cache_.splice(cache_.begin(), cache_, cached);
  } else {
    cache_.push_front({hash, graph, plan(graph)});
    int64_t total = 0;
    for (const CachedPlan& entry : cache_) total += positions_of(entry.graph);
    for (; cache_.size() > kMaxCachedPlans || (total > kMaxCachedPositions && cache_.size() > 1); cache_.pop_back()) {
      total -= positions_of(cache_.back().graph);
    }
  }
  Plan& chosen = *cache_.front().plan;
  if (chosen.arena_bytes() > eager_arena_bytes_) {
    void* smaller = std::exchange(eager_arena_, allocate(chosen.arena_bytes()));
    eager_arena_bytes_ = chosen.arena_bytes();
    if (smaller != nullptr) release(smaller);
  }
  chosen.run({tensors, {eager_arena_}});
}

void Backend::clear_cache() noexcept {
  cache_.clear();
  if (eager_arena_ != nullptr) release(std::exchange(eager_arena_, nullptr));
  eager_arena_bytes_ = 0;
}

Device adopt_backend(std::unique_ptr<Backend> backend) {
  return Device(std::shared_ptr<Backend>(backend.release(), [](Backend* owned) {
    owned->clear_cache();
    delete owned;
  }));
}

}  // namespace tarn
