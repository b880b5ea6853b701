#pragma once

#include "tarn/trainer.hpp"
#include "train/weight_average.hpp"

namespace tarn {

/// Options by their full names, such as "optimizer.lr", with their values as TOML.
using FlatSettings = std::map<std::string, std::string>;

FlatSettings flatten(const Setting& settings);

/// A phrase for each option in which `now` differs from `then`.
std::vector<std::string> differences(const FlatSettings& then, const FlatSettings& now);

/// The sum of the losses of some steps.
struct LossTotal {
  double loss = 0;
  int64_t samples = 0;

  void add(double batch_loss, int64_t batch_size) {
    loss += batch_loss * static_cast<double>(batch_size);
    samples += batch_size;
  }
  double mean() const { return loss / static_cast<double>(samples); }
};

/// How far a run has come. The schedule, the order of the samples and their augmentation follow from `step`.
struct RunState {
  int64_t step = 0;
  /// Of the epoch under way.
  LossTotal epoch_loss;
  double epoch_seconds = 0;
  std::vector<EpochMetrics> history;
  /// Empty unless the best epoch is kept.
  std::map<std::string, Array> best_weights;
};

/// All that a run changes on the device.
struct RunTensors {
  Layer& model;
  /// Null with a step of the program's own, whose optimizers are among `own`.
  Optimizer* optimizer;
  const WeightAverage& average;
  Tensors own{};
};

/// The content of a checkpoint, as docs/reference/resuming.md describes it.
TensorFile capture(const RunTensors& tensors, const RunState& state, const FlatSettings& settings);
/// The settings that were captured.
FlatSettings settings_in(const TensorFile& checkpoint);
/// Sets the tensors to what was captured, and returns the rest.
RunState restore(const TensorFile& checkpoint, const RunTensors& tensors);

/// Adds the format version and the checksum.
void write_checkpoint(const std::filesystem::path& path, TensorFile checkpoint);
/// Throws if the file is damaged or of another version.
TensorFile read_checkpoint(const std::filesystem::path& path);

template <class Sequence>
Sequence broadcast_sequence(Sequence items, ProcessGroup& processes) {
  uint64_t size = items.size();
  processes.broadcast(std::as_writable_bytes(std::span(&size, 1)));
  items.resize(size);
  processes.broadcast(std::as_writable_bytes(std::span(items)));
  return items;
}

/// Gives every process the first one's checkpoint.
void broadcast(TensorFile& checkpoint, ProcessGroup& processes);

}  // namespace tarn
