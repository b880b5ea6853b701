#pragma once

#include <list>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "graph/graph.hpp"
#include "tensor/device_memory.hpp"

namespace tarn {

/// The memory of one run.
struct Bindings {
  /// Indexed by `GraphValue::binding`.
  std::span<const Address> tensors;
  /// `arena_bytes()` of memory with no meaningful content, aligned like any allocation.
  Address arena;
  /// True if this arena and the steady values are as the plan's last run left them.
  bool warm = false;
  /// Only a device that `shares_host_memory` heeds these: what to run, and the threads to use in place of its own.
  Half half = Half::Both;
  const ThreadTeam* team = nullptr;
};

/// A graph turned into kernels. Running it allocates nothing and keeps no state.
class Plan {
 public:
  virtual ~Plan() = default;

  virtual size_t arena_bytes() const = 0;
  virtual std::vector<KernelInfo> kernels() const = 0;
  virtual WorkSharing work_sharing() const { return {}; }
  virtual void run(const Bindings& bindings) = 0;
  /// Runs once and returns the seconds spent in each of `kernels()`.
  virtual std::vector<double> profile(const Bindings& bindings) = 0;
};

/// A device's implementation.
class Backend : public DeviceMemory {
 public:
  static constexpr size_t kMaxCachedPlans = 512;
  /// Limits the cached plans' tables, which take a few bytes for each position of a sample.
  static constexpr int64_t kMaxCachedPositions = 1 << 23;

  /// Rewrites `graph` as suits the device and prepares its kernels. Throws if it has no kernel for an operation.
  virtual std::unique_ptr<Plan> plan(Graph graph) = 0;

  /// Whether it has kernels for the operations of composite_ops.hpp.
  virtual bool has_composites() const { return false; }

  /// The floating-point operations per second of a pure multiply-add loop, timed now; 0 if the device has none.
  virtual double measure_peak_flops() { return 0; }

  /// Runs a graph now, through a cache of the plans used last.
  void run_eagerly(const Graph& graph, std::span<const Address> tensors);
  size_t cached_plans() const { return cache_.size(); }

  /// Frees what `run_eagerly` holds. `adopt_backend` calls it while the derived class is still whole.
  void clear_cache() noexcept;

 private:
  struct CachedPlan {
    size_t hash;
    Graph graph;
    std::unique_ptr<Plan> plan;
  };

  std::mutex eager_mutex_;
  std::list<CachedPlan> cache_;
  void* eager_arena_ = nullptr;
  size_t eager_arena_bytes_ = 0;
};

/// The handle that owns `backend`.
Device adopt_backend(std::unique_ptr<Backend> backend);

inline Backend& backend_of(const Device& device) { return static_cast<Backend&>(device.memory()); }

}  // namespace tarn
