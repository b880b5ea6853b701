#pragma once

#include "tarn/trainer.hpp"

namespace tarn {

/// The output folder of a run.
class RunFolder {
 public:
  /// Creates the folder. Throws now, and not after training, if the model could not be saved there.
  RunFolder(std::filesystem::path path, const Network& network);

  /// Adds a line to metrics.jsonl.
  void record(const EpochMetrics& metrics);
  /// Writes model.safetensors and returns its path.
  std::filesystem::path save(Network& network, const ModelInfo& info) const;

 private:
  std::filesystem::path path_;
  std::string lines_;
};

}  // namespace tarn
