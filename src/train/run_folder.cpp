#include "train/run_folder.hpp"

#include <sys/file.h>
#include <unistd.h>

#include <utility>

#include "config/files.hpp"
#include "tensor/fail.hpp"

namespace tarn {
namespace {

namespace fs = std::filesystem;

bool is_there(const fs::path& path) {
  std::error_code unreadable;
  return fs::exists(fs::symlink_status(path, unreadable));
}

}  // namespace

RunFolder::RunFolder(fs::path path, ExistingRun existing)
    : path_(std::move(path)), replaces_run_(existing == ExistingRun::Overwrite) {
  lock();
  for (const fs::path& file : files()) {
    remove_partial_files(file);
    if (!is_there(file) || existing == ExistingRun::Overwrite) continue;
    if (existing == ExistingRun::Refuse) {
      fail(
          "{}: holds another run's {}. Continue it with --resume, replace it with --overwrite, or choose another "
          "--out.",
          path_.string(), file.filename().string());
    }
    if (!has_checkpoint()) {
      fail("{}: has no checkpoint to resume from, and a new run would replace its {}", path_.string(),
           file.filename().string());
    }
  }
}

// The kernel drops the lock when the process ends, however it ends.
void RunFolder::lock() {
  std::error_code problem;
  fs::create_directories(path_, problem);
  if (!problem && access(path_.c_str(), W_OK) == 0) lock_.reset(std::fopen((path_ / ".lock").c_str(), "ae"));
  if (!problem && lock_ == nullptr) problem.assign(errno, std::generic_category());
  if (problem) fail("{}: cannot write to the output folder: {}", path_.string(), problem.message());
  if (flock(fileno(lock_.get()), LOCK_EX | LOCK_NB) == 0) return;
  if (errno == EWOULDBLOCK) fail("{}: another run is using this folder. Choose another --out.", path_.string());
  fail("{}: cannot lock the output folder: {}", path_.string(), system_problem());
}

bool RunFolder::has_checkpoint() const { return is_there(checkpoint()); }

void RunFolder::remove_replaced_run() {
  if (!std::exchange(replaces_run_, false)) return;
  for (const fs::path& file : {model(), metrics(), report()}) {
    std::error_code problem;
    fs::remove(file, problem);
    if (problem) fail("{}: cannot remove: {}", file.string(), problem.message());
  }
}

void RunFolder::write_metrics(const std::vector<EpochMetrics>& history, bool regression) const {
  std::string lines;
  for (const auto& [epoch, train_loss, test, seconds] : history) {
    lines += fmt::format(R"({{"epoch": {}, "train_loss": {}, "test_loss": {}, "test_accuracy": {}, )", epoch,
                         train_loss, test ? fmt::format("{}", test->loss) : "null",
                         test && !regression ? fmt::format("{}", test->accuracy) : "null");
    if (test && regression) lines += fmt::format(R"("test_mean_absolute_error": {}, )", test->mean_absolute_error);
    lines += fmt::format("\"seconds\": {:.3f}}}\n", seconds);
  }
  write_atomically(metrics(), {std::as_bytes(std::span(lines))});
}

}  // namespace tarn
