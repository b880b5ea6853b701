#include "train/checkpoint.hpp"

#include <zlib.h>

#include <cmath>

#include "formats/migration.hpp"
#include "system/paths.hpp"
#include "tensor/device_memory.hpp"
#include "tensor/fail.hpp"
#include "tensor/numbers.hpp"

namespace tarn {
namespace {

constexpr const char* kChecksumKey = "tarn.checksum";
constexpr const char* kSettingPrefix = "setting/";
constexpr const char* kOptimizerPrefix = "optimizer/";
constexpr const char* kBestPrefix = "best/";
constexpr const char* kAveragePrefix = "average/";
constexpr const char* kOwnPrefix = "step/";
constexpr const char* kMetricPrefix = "run/metric/";
constexpr const char* kPositionName = "run/position";
constexpr const char* kHistoryName = "run/history";
constexpr int64_t kHistoryColumns = 5;

void flatten_into(FlatSettings& flat, const std::string& name, const Setting& setting) {
  const std::string prefix = name.empty() ? name : name + ".";
  const auto* list = setting.get_if<Setting::List>();
  if (const auto* table = setting.get_if<Setting::Table>()) {
    for (const auto& [key, value] : *table) flatten_into(flat, prefix + key, value);
  } else if (list != nullptr && !list->empty() && list->front().get_if<Setting::Table>() != nullptr) {
    for (size_t i = 0; i < list->size(); ++i) flatten_into(flat, prefix + std::to_string(i), (*list)[i]);
  } else if (setting) {
    flat[name] = setting.str();
  }
}

template <class T>
void add_under(const std::string& prefix, const std::map<std::string, T>& entries, std::map<std::string, T>& target) {
  for (const auto& [name, value] : entries) target.emplace(prefix + name, value);
}

template <class T>
std::map<std::string, T> entries_under(std::string_view prefix, const std::map<std::string, T>& entries) {
  std::map<std::string, T> found;
  for (const auto& [name, value] : entries) {
    if (name.starts_with(prefix)) found.emplace(name.substr(prefix.size()), value);
  }
  return found;
}

const Array& array_in(const TensorFile& checkpoint, const std::string& name) {
  const auto entry = checkpoint.arrays.find(name);
  if (entry == checkpoint.arrays.end()) fail("the checkpoint lacks \"{}\"", name);
  return entry->second;
}

/// A float64 device keeps its precision, so that it too resumes bit for bit.
Array read_exactly(const Tensor& tensor) {
  return tensor.read(is_floating(tensor.dtype()) ? tensor.device().memory().stored_type(tensor.dtype())
                                                 : tensor.dtype());
}

/// All but the optimizer's, which may not exist before its first step.
std::map<std::string, Tensor> tensors_by_name(const RunTensors& tensors) {
  std::map<std::string, Tensor> named;
  for (const auto& [name, parameter] : tensors.model.parameters()) named.emplace(name, parameter->value);
  add_under(kAveragePrefix, tensors.average.tensors(), named);
  for (size_t i = 0; i < tensors.own.size(); ++i) named.emplace(kOwnPrefix + std::to_string(i), tensors.own[i]);
  return named;
}

Array history_array(const std::vector<EpochMetrics>& history) {
  std::vector<double> rows;
  const Evaluation untested{.loss = NAN};
  for (const EpochMetrics& epoch : history) {
    const Evaluation& test = epoch.test ? *epoch.test : untested;
    rows.insert(rows.end(), {epoch.train_loss, epoch.seconds, test.loss, test.accuracy, test.mean_absolute_error});
  }
  return {{std::ssize(history), kHistoryColumns}, rows};
}

/// For each of the task's other metrics, its value in each epoch.
std::map<std::string, Array> metric_arrays(const std::vector<EpochMetrics>& history) {
  std::map<std::string, Array> arrays;
  for (const EpochMetrics& epoch : history) {
    if (!epoch.test) continue;
    for (const auto& [name, value] : epoch.test->other_metrics) {
      Array& values = arrays.try_emplace(name, Shape{std::ssize(history)}, DType::Float64).first->second;
      values.values<double>()[to_size(epoch.epoch - 1)] = value;
    }
  }
  return arrays;
}

std::vector<EpochMetrics> history_from(const std::vector<double>& rows, const std::map<std::string, Array>& metrics) {
  std::vector<EpochMetrics> history;
  for (std::span<const double> row = rows; row.size() >= kHistoryColumns; row = row.subspan(kHistoryColumns)) {
    history.push_back({.epoch = std::ssize(history) + 1, .train_loss = row[0], .seconds = row[1]});
    if (std::isnan(row[2])) continue;
    Evaluation& test =
        history.back().test.emplace(Evaluation{.loss = row[2], .accuracy = row[3], .mean_absolute_error = row[4]});
    for (const auto& [name, array] : metrics) {
      if (array.shape().elements() < std::ssize(history)) fail("the checkpoint has too few values of \"{}\"", name);
      test.other_metrics[name] = array.values<double>()[history.size() - 1];
    }
  }
  return history;
}

std::string checksum_of(const TensorFile& file) {
  uLong sum = 0;
  const auto add = [&](std::span<const std::byte> bytes) {
    if (!bytes.empty()) sum = crc32_z(sum, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
  };
  const auto add_line = [&](const std::string& line) { add(std::as_bytes(std::span(line))); };
  for (const auto& [key, value] : file.metadata) {
    if (key != kChecksumKey) add_line(fmt::format("{} {}\n", key, value));
  }
  for (const auto& [name, array] : file.arrays) {
    add_line(fmt::format("{} {} {}\n", name, name_of(array.dtype()), array.shape().str()));
    add(array.bytes());
  }
  return fmt::format("{:08x}", sum);
}

/// Gives every process the first one's keys.
template <class T>
void broadcast_keys(std::map<std::string, T>& entries, ProcessGroup& processes) {
  std::string keys;
  for (const auto& entry : entries) keys += entry.first + '\0';
  keys = broadcast_sequence(keys, processes);
  if (processes.rank() > 0) entries.clear();
  for (size_t start = 0; start < keys.size(); start = keys.find('\0', start) + 1) entries.try_emplace(&keys[start]);
}

}  // namespace

FlatSettings flatten(const Setting& settings) {
  FlatSettings flat;
  flatten_into(flat, {}, settings);
  return flat;
}

std::vector<std::string> differences(const FlatSettings& then, const FlatSettings& now) {
  FlatSettings all = then;
  all.insert(now.begin(), now.end());
  std::vector<std::string> phrases;
  for (const auto& entry : all) {
    const auto value = [&](const FlatSettings& side) {
      return side.contains(entry.first) ? std::string_view(side.at(entry.first)) : "not set";
    };
    const auto shown = [&](const FlatSettings& side) {
      constexpr size_t kLongest = 200;
      return fmt::format("{:.{}}{}", value(side), kLongest, value(side).size() > kLongest ? "..." : "");
    };
    if (value(then) != value(now))
      phrases.push_back(fmt::format("{} was {} and is {}", entry.first, shown(then), shown(now)));
  }
  return phrases;
}

TensorFile capture(const RunTensors& tensors, const RunState& state, const FlatSettings& settings) {
  TensorFile file;
  for (const auto& [name, tensor] : tensors_by_name(tensors)) file.arrays.emplace(name, read_exactly(tensor));
  if (tensors.optimizer != nullptr) {
    for (const auto& [name, tensor] : tensors.optimizer->state())
      file.arrays.emplace(kOptimizerPrefix + name, read_exactly(tensor));
  }
  add_under(kBestPrefix, state.best_weights, file.arrays);
  file.arrays[kPositionName] =
      Array({4}, std::vector{static_cast<double>(state.step), state.epoch_loss.loss,
                             static_cast<double>(state.epoch_loss.samples), state.epoch_seconds});
  file.arrays[kHistoryName] = history_array(state.history);
  add_under(kMetricPrefix, metric_arrays(state.history), file.arrays);
  add_under(kSettingPrefix, settings, file.metadata);
  return file;
}

FlatSettings settings_in(const TensorFile& checkpoint) { return entries_under(kSettingPrefix, checkpoint.metadata); }

RunState restore(const TensorFile& checkpoint, const RunTensors& tensors) {
  const std::vector<double> position = array_in(checkpoint, kPositionName).to_vector<double>();
  if (position.size() != 4) fail("the checkpoint's \"{}\" must have 4 values", kPositionName);
  const std::map<std::string, Tensor> named = tensors_by_name(tensors);
  for (const auto& [name, tensor] : named) {
    const Shape& saved = array_in(checkpoint, name).shape();
    if (saved != tensor.shape())
      fail("the checkpoint's \"{}\" is {}, and this run's is {}", name, saved.str(), tensor.shape().str());
  }
  if (checkpoint.arrays.contains(kOwnPrefix + std::to_string(tensors.own.size())))
    fail("the checkpoint is of a step that changes more tensors than this one");
  for (const auto& [name, tensor] : named) tensor.write(array_in(checkpoint, name));
  if (tensors.optimizer != nullptr) tensors.optimizer->load_state(entries_under(kOptimizerPrefix, checkpoint.arrays));
  return {std::llround(position[0]),
          {position[1], std::llround(position[2])},
          position[3],
          history_from(array_in(checkpoint, kHistoryName).to_vector<double>(),
                       entries_under(kMetricPrefix, checkpoint.arrays)),
          entries_under(kBestPrefix, checkpoint.arrays)};
}

void write_checkpoint(const std::filesystem::path& path, TensorFile checkpoint) {
  checkpoint.metadata[kCheckpointVersionKey] = kFormatVersion;
  checkpoint.metadata[kChecksumKey] = checksum_of(checkpoint);
  write_safetensors(path, checkpoint);
}

TensorFile read_checkpoint(const std::filesystem::path& path) {
  TensorFile file = read_safetensors(path);
  if (!file.metadata.contains(kChecksumKey))
    fail("{}: is no checkpoint, or a damaged one: it has no checksum", path_text(path));
  if (file.metadata[kChecksumKey] != checksum_of(file))
    fail("{}: damaged: its checksum does not match", path_text(path));
  migrate_checkpoint(file, path_text(path));
  return file;
}

void broadcast(TensorFile& checkpoint, ProcessGroup& processes) {
  broadcast_keys(checkpoint.metadata, processes);
  for (auto& [key, value] : checkpoint.metadata) value = broadcast_sequence(value, processes);
  broadcast_keys(checkpoint.arrays, processes);
  for (auto& [name, array] : checkpoint.arrays) {
    DType dtype = array.dtype();
    processes.broadcast(std::as_writable_bytes(std::span(&dtype, 1)));
    const Shape shape(broadcast_sequence(std::vector(array.shape().begin(), array.shape().end()), processes));
    if (processes.rank() > 0) array = Array(shape, dtype);
    processes.broadcast(array.bytes());
  }
}

}  // namespace tarn
