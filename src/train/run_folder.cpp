#include "train/run_folder.hpp"

#include <nlohmann/json.hpp>
#include <utility>

#include "config/files.hpp"
#include "formats/data_record.hpp"
#include "system/mapped_file.hpp"
#include "system/paths.hpp"
#include "tensor/fail.hpp"
#include "train/choice.hpp"

namespace tarn {
namespace {

namespace fs = std::filesystem;

bool is_there(const fs::path& path) {
  std::error_code unreadable;
  return fs::exists(fs::symlink_status(path, unreadable));
}

void remove_run_file(const fs::path& file) {
  if (!remove_file(file) && errno != ENOENT) fail("{}: cannot remove: {}", path_text(file), system_problem());
}

}  // namespace

RunFolder::RunFolder(fs::path path, ExistingRun existing) : path_(std::move(path)) {
  lock();
  remove_partial_files(path_ / "config.toml");
  for (const fs::path& file :
       {usual_checkpoint(), next_checkpoint(), model(), metrics(), report(), path_ / kDataRecordName}) {
    remove_partial_files(file);
    if (!is_there(file)) continue;
    is_replacing_ = existing == ExistingRun::Overwrite;
    if (is_replacing_) continue;
    if (existing == ExistingRun::Refuse) {
      fail(
          "{}: holds another run's {}. Continue it with --resume, replace it with --overwrite, or choose another "
          "--out.",
          path_text(path_), path_text(file.filename()));
    }
    if (checkpoints().empty()) {
      fail("{}: has no checkpoint to resume from, and a new run would replace its {}", path_text(path_),
           path_text(file.filename()));
    }
  }
}

void RunFolder::lock() {
  std::error_code problem;
  fs::create_directories(path_, problem);
  const bool is_open = !problem && may_write(path_) && lock_.emplace(path_ / ".lock", OpenFile::For::Create);
  if (!problem && !is_open) problem.assign(errno, std::generic_category());
  if (problem) fail("{}: cannot write to the output folder: {}", path_text(path_), problem.message());
  if (lock_ && lock_->lock(Lock::ExclusiveIfFree)) return;
  if (errno == EWOULDBLOCK) fail("{}: another run is using this folder. Choose another --out.", path_text(path_));
  fail("{}: cannot lock the output folder: {}", path_text(path_), system_problem());
}

std::vector<fs::path> RunFolder::checkpoints() const {
  std::vector<fs::path> files{next_checkpoint(), usual_checkpoint()};
  std::erase_if(files, [](const fs::path& file) { return !is_there(file); });
  return files;
}

void RunFolder::take_over() {
  if (!is_replacing_) return remove_run_file(next_checkpoint());
  remove_run_file(metrics());
  remove_run_file(report());
  move_file(next_checkpoint(), usual_checkpoint());
  is_replacing_ = false;
}

void RunFolder::write_config(const std::string& text) const {
  const fs::path file = path_ / "config.toml";
  if (text.empty() || is_replacing_ || (is_there(file) && !is_unedited_config(MappedFile(file).text()))) return;
  write_atomically(file, {std::as_bytes(std::span(text))});
}

void RunFolder::write_metrics(const std::vector<EpochMetrics>& history, const std::vector<Metric>& shown) {
  if (is_replacing_) return;
  if (!is_there(metrics())) epochs_written_ = 0;
  std::string lines;
  for (const auto& [epoch, train_loss, test, seconds] : std::span(history).subspan(epochs_written_)) {
    const auto add = [&, &scores = test](const std::string& name, bool has_it) {
      const double value = scores && has_it ? scores->metric(name) : NAN;
      lines += fmt::format("{}: {}, ", nlohmann::json("test_" + name).dump(),
                           std::isfinite(value) ? fmt::format("{}", value) : "null");
    };
    lines += fmt::format(R"({{"epoch": {}, "train_loss": {}, )", epoch, train_loss);
    add("loss", true);
    add("accuracy", std::ranges::count(shown, "accuracy", &Metric::name) > 0);
    for (const Metric& metric : shown) {
      if (test && metric.name != "accuracy") add(metric.name, true);
    }
    lines += fmt::format("\"seconds\": {:.3f}}}\n", seconds);
  }
  if (epochs_written_ == 0) {
    write_atomically(metrics(), {std::as_bytes(std::span(lines))});
  } else {
    append_to_file(metrics(), lines);
  }
  epochs_written_ = history.size();
}

}  // namespace tarn
