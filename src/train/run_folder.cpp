#include "train/run_folder.hpp"

#include <unistd.h>

#include "config/files.hpp"
#include "tensor/fail.hpp"

namespace tarn {

RunFolder::RunFolder(std::filesystem::path path, const Network& network) : path_(std::move(path)) {
  network.settings();
  std::error_code problem;
  std::filesystem::create_directories(path_, problem);
  if (!problem && access(path_.c_str(), W_OK) != 0) problem.assign(errno, std::generic_category());
  if (problem) fail("{}: cannot write to the output folder: {}", path_.string(), problem.message());
}

void RunFolder::record(const EpochMetrics& metrics) {
  const auto& test = metrics.test;
  lines_ += fmt::format(R"({{"epoch": {}, "train_loss": {}, "test_loss": {}, "test_accuracy": {}, "seconds": {:.3f}}})",
                        metrics.epoch, metrics.train_loss, test ? fmt::format("{}", test->loss) : "null",
                        test ? fmt::format("{}", test->accuracy) : "null", metrics.seconds);
  lines_ += '\n';
  write_atomically(path_ / "metrics.jsonl", {std::as_bytes(std::span(lines_))});
}

std::filesystem::path RunFolder::save(Network& network, const ModelInfo& info) const {
  auto file = path_ / "model.safetensors";
  save_model(network, info, file);
  return file;
}

}  // namespace tarn
