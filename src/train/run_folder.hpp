#pragma once

#include <cstdio>

#include "tarn/trainer.hpp"

namespace tarn {

/// The output folder of a run, which no other run can use meanwhile.
class RunFolder {
 public:
  /// Creates and locks the folder, and changes no file of an earlier run. Throws now, and not after training, if it
  /// cannot be written or holds a run that must stay.
  RunFolder(std::filesystem::path path, ExistingRun existing);

  std::filesystem::path checkpoint() const { return path_ / "checkpoint.safetensors"; }
  std::filesystem::path model() const { return path_ / "model.safetensors"; }
  std::filesystem::path metrics() const { return path_ / "metrics.jsonl"; }
  std::filesystem::path report() const { return path_ / "report.html"; }

  bool has_checkpoint() const;
  /// For after a checkpoint is saved. The first call removes the other files of a run that is being overwritten.
  void remove_replaced_run();
  void write_metrics(const std::vector<EpochMetrics>& history, bool regression) const;

 private:
  std::vector<std::filesystem::path> files() const { return {checkpoint(), model(), metrics(), report()}; }
  void lock();

  std::filesystem::path path_;
  bool replaces_run_;
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> lock_{nullptr, std::fclose};
};

}  // namespace tarn
