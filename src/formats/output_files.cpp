// Keeps programs from writing over what cannot be made again.
#include "formats/output_files.hpp"

#include <algorithm>
#include <fstream>

#include "formats/migration.hpp"
#include "system/paths.hpp"
#include "tensor/fail.hpp"

namespace tarn {
namespace {

bool is_model_or_checkpoint(const std::filesystem::path& path) {
  return holds_tensors(path, kModelVersionKey) || holds_tensors(path, kCheckpointVersionKey);
}

/// By its name, since it may be damaged, or not yet written by a run that is under way.
bool belongs_to_run(const std::filesystem::path& path) {
  const std::filesystem::path folder = path.parent_path();
  std::error_code absent;
  const bool has_such_name =
      std::ranges::count(kRunFiles, path_text(path.filename())) > 0 || path.filename() == "model.toml";
  return has_such_name && (exists(folder / ".lock", absent) || exists(folder / "checkpoint.safetensors", absent) ||
                           is_model_or_checkpoint(folder / "model.safetensors"));
}

}  // namespace

void check_is_no_input(const std::filesystem::path& output, std::vector<std::filesystem::path> inputs,
                       const Setting& config) {
  for (const char* key : {"path", "test_path", "labels_path", "test_labels_path", "targets", "test_targets"}) {
    const Setting& value = config["data"][key];
    if (const auto* text = value.get_if<std::string>()) inputs.push_back(std::filesystem::path(value.folder()) / *text);
  }
  for (std::error_code absent; const std::filesystem::path& input : inputs) {
    if (equivalent(input, output, absent))
      fail("{}: is an input of this command. Write to another file.", path_text(output));
  }
}

void check_may_write(const std::filesystem::path& path, FileKind kind, const std::vector<std::filesystem::path>& inputs,
                     const Setting& config) {
  check_is_no_input(path, inputs, config);
  std::error_code absent;
  if (is_model_or_checkpoint(path) || belongs_to_run(path) || belongs_to_run(real_path(path)))
    fail("{}: is a model, a checkpoint or another file of a run. Write to another file.", path_text(path));
  if (path.has_parent_path() && !is_directory(path.parent_path(), absent))
    fail("{}: cannot write: its folder does not exist", path_text(path));
  if (is_vacant(path)) return;
  if (holds_tensors(path)) {
    if (kind == FileKind::Safetensors) return;
    fail("{}: is a safetensors file. Write to another file.", path_text(path));
  }
  std::string start(kPageStart.size(), ' ');
  std::ifstream(path).read(start.data(), std::ssize(start));
  if (kind == FileKind::Page && start == kPageStart) return;
  // An ONNX file starts with the tag of its IR version.
  if (kind == FileKind::Onnx && start.front() == 8) return;
  fail("{}: is no {}, and would be replaced. Write to another file.", path_text(path),
       std::array{"safetensors file", "ONNX file", "page of Tarn's"}[static_cast<size_t>(kind)]);
}

bool is_vacant(const std::filesystem::path& path) {
  std::error_code absent;
  return !is_regular_file(path, absent) || is_empty(path, absent);
}

bool holds_tensors(const std::filesystem::path& path, const std::string& key) try {
  return read_safetensors_metadata(path).contains(key) || key.empty();
} catch (const Error&) {
  return false;
}

}  // namespace tarn
