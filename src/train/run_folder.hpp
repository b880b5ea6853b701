#pragma once

#include "system/file.hpp"
#include "tarn/task.hpp"
#include "tarn/trainer.hpp"

namespace tarn {

/// The output folder of a run, which no other run can use meanwhile. A run that overwrites another keeps its checkpoint
/// under a second name, and changes none of the other's files, until it has saved a model.
class RunFolder {
 public:
  /// Creates and locks the folder, and changes no file of an earlier run. Throws now, and not after training, if it
  /// cannot be written or holds a run that must stay.
  RunFolder(std::filesystem::path path, ExistingRun existing);

  /// Where this run saves its checkpoint now.
  std::filesystem::path checkpoint() const { return is_replacing_ ? next_checkpoint() : usual_checkpoint(); }
  std::filesystem::path model() const { return path_ / "model.safetensors"; }
  std::filesystem::path metrics() const { return path_ / "metrics.jsonl"; }
  std::filesystem::path report() const { return path_ / "report.html"; }

  /// The checkpoints that are there, the newer first.
  std::vector<std::filesystem::path> checkpoints() const;
  /// Says which of them this run continues.
  void continue_from(const std::filesystem::path& checkpoint) { is_replacing_ = checkpoint == next_checkpoint(); }
  /// For after a model is saved: removes what is left of any other run.
  void take_over();
  /// Writes config.toml, unless someone else has written or edited one. It waits until no other run is left.
  void write_config(const std::string& text) const;
  /// Brings the file up to date with `history`, which only grows.
  void write_metrics(const std::vector<EpochMetrics>& history, const std::vector<Metric>& metrics);

 private:
  std::filesystem::path usual_checkpoint() const { return path_ / "checkpoint.safetensors"; }
  std::filesystem::path next_checkpoint() const { return path_ / "checkpoint.next.safetensors"; }
  void lock();

  std::filesystem::path path_;
  bool is_replacing_ = false;
  size_t epochs_written_ = 0;
  std::optional<OpenFile> lock_;
};

}  // namespace tarn
