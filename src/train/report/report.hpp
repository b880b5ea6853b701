#pragma once

#include "tarn/trainer.hpp"

namespace tarn {

/// What report.html shows.
struct Report {
  std::string title;
  Layer& network;
  const Data& data;
  /// Only the epoch whose weights were kept has its confusion matrix and mistakes.
  const std::vector<EpochMetrics>& history;
  /// That epoch, from 1.
  int64_t kept_epoch;
  LossOptions loss{};
  ModelInfo info{};
};

/// Writes a page that needs no other file.
void write_report(const std::filesystem::path& path, const Report& report);

}  // namespace tarn
