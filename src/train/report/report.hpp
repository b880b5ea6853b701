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

class Job;
/// The same for a model on `data.test`.
void write_test_report(const std::filesystem::path& path, const Job& job, const Data& data, const Evaluation& scores);

/// `out` if it is a .html file, and otherwise the file `name` in that folder, which it makes. Throws if a page there
/// would replace anything but an earlier one.
std::filesystem::path page_path(const std::filesystem::path& out, const char* name);

}  // namespace tarn
