#pragma once

#include <cstdint>
#include <memory>
#include <span>

namespace tarn {

/// Processes that train one model together. All of them must ask for the same sums in the same order.
class ProcessGroup {
 public:
  virtual ~ProcessGroup() = default;

  /// This process's number, from 0.
  virtual int64_t rank() const = 0;
  virtual int64_t size() const = 0;

  /// Replaces each value by its sum over all processes.
  virtual void sum(std::span<double> values) = 0;
  /// Starts the same in the background. `values` must be left alone until `finish_sums` returns.
  virtual void start_sum(std::span<float> values) = 0;
  virtual void finish_sums() = 0;
  /// Gives every process the bytes of process 0.
  virtual void broadcast(std::span<std::byte> bytes) = 0;
  /// Says that this process has failed and will join no more sums, so the others must not wait for it.
  virtual void abandon() noexcept {}
};

/// The processes that `mpirun` or `srun` started along with this one. Without those, it is this process alone, and MPI
/// is not loaded.
std::shared_ptr<ProcessGroup> launched_processes();

/// This process alone, however it was started.
std::shared_ptr<ProcessGroup> single_process();

/// One process's part of a batch. By default, all of it.
struct Shard {
  /// Divides `samples` as evenly as possible.
  static Shard of(std::shared_ptr<ProcessGroup> group, int64_t samples);

  /// The rows that the process computes. With no samples of its own it computes one, which counts for nothing.
  int64_t rows() const { return count > 0 ? count : 1; }
  /// What a mean over those rows weighs in that of the whole batch.
  double weight() const { return processes != nullptr ? static_cast<double>(rows()) / static_cast<double>(total) : 1; }

  /// Null for a process that is alone.
  std::shared_ptr<ProcessGroup> processes{};
  int64_t first = 0;
  int64_t count = 0;
  int64_t total = 0;
  /// Whether batch norm takes its statistics over the whole batch.
  bool sync_batch_norm = true;
};

}  // namespace tarn
