#include "tarn/weights.hpp"

#include <fmt/format.h>

#include <set>

#include "config/text.hpp"
#include "formats/tracing/trace.hpp"
#include "system/paths.hpp"
#include "tarn/model_file.hpp"
#include "tensor/fail.hpp"

namespace tarn {
namespace {

/// The parameters that a file holds.
std::vector<NamedParameter> saved_parameters(Layer& layer) {
  std::vector<NamedParameter> parameters = layer.parameters();
  std::erase_if(parameters, [](const auto& named) { return named.parameter->role == Parameter::Role::Counter; });
  return parameters;
}

/// "block.conv." for "block.conv.weight".
std::string owner_of(const std::string& name) { return name.substr(0, name.rfind('.') + 1); }

/// Sorts the tensors of both sides, and changes nothing.
WeightsReport compare(Layer& layer, const TensorFile& file, const std::string& source) {
  if (!layer.device()) fail("{}: call build() before loading weights", layer.title());
  WeightsReport report;
  std::vector<std::string> fitting;
  std::set<std::string> names;
  std::set<std::string> unfit_owners;
  for (const auto& [name, parameter] : saved_parameters(layer)) {
    names.insert(name);
    if (const auto unread = file.unread.find(name); unread != file.unread.end()) {
      fail("{}: tensor \"{}\": the element type {} is not supported. Save it as float32.", source, name,
           unread->second);
    }
    const auto entry = file.arrays.find(name);
    if (entry == file.arrays.end()) {
      if (parameter->name != "num_batches_tracked") report.missing.push_back(name);  // PyTorch does without it too
      if (parameter->name == "weight") unfit_owners.insert(owner_of(name));
    } else if (entry->second.shape() != parameter->value.shape()) {
      report.other_shape.push_back({name, entry->second.shape(), parameter->value.shape()});
      unfit_owners.insert(owner_of(name));
    } else {
      fitting.push_back(name);
    }
  }
  // A bias means nothing beside weights that it was not trained with.
  for (const std::string& name : fitting) {
    (unfit_owners.contains(owner_of(name)) ? report.held_back : report.loaded).push_back(name);
  }
  for (const auto& [name, array] : file.arrays) {
    if (!names.contains(name) && !name.starts_with(tracing::kConstantPrefix)) report.unused.push_back(name);
  }
  return report;
}

void move_into(Layer& layer, TensorFile file, const std::vector<std::string>& names) {
  const std::set<std::string> chosen(names.begin(), names.end());
  for (const auto& [name, parameter] : saved_parameters(layer)) {
    const auto entry = file.arrays.extract(name);
    if (entry && chosen.contains(name)) parameter->value.write(entry.mapped());
  }
}

std::string described(const WeightsReport::Misfit& misfit) {
  return fmt::format("\"{}\" has the shape {}, but the model needs {}", misfit.name, misfit.in_file.str(),
                     misfit.in_model.str());
}

/// A sentence, after a space, for each side that has names of its own.
std::string name_faults(const WeightsReport& report) {
  return (report.missing.empty() ? "" : " The file lacks " + some_of(report.missing) + ".") +
         (report.unused.empty() ? "" : " The model has no " + some_of(report.unused) + ".");
}

}  // namespace

TensorFile weights_of(Layer& layer) {
  TensorFile file;
  for (const auto& [name, parameter] : saved_parameters(layer)) {
    if (!file.arrays.emplace(name, parameter->value.read()).second) fail("two parameters are named \"{}\"", name);
  }
  return file;
}

void load_weights(Layer& layer, TensorFile file, const std::string& source) {
  const WeightsReport report = compare(layer, file, source);
  if (!report.other_shape.empty()) fail("{}: {}", source, described(report.other_shape.front()));
  if (const std::string faults = name_faults(report); !faults.empty()) {
    fail("{}: the weights do not match the model.{}", source, faults);
  }
  move_into(layer, std::move(file), report.loaded);
}

void load_weights(Layer& layer, const std::filesystem::path& path) {
  load_weights(layer, read_safetensors(find_model(path)), path_text(path));
}

std::string WeightsReport::summary() const {
  std::string lines;
  for (const Misfit& misfit : other_shape) lines += "  " + described(misfit) + "\n";
  const auto list = [&](std::string_view reason, const std::vector<std::string>& names) {
    if (!names.empty()) lines += fmt::format("  {}: {}\n", reason, fmt::join(names, ", "));
  };
  list("missing from the file", missing);
  list("left with the rest of its layer", held_back);
  list("unused, as the model has no such tensor", unused);
  if (lines.empty()) return {};
  const size_t total = loaded.size() + other_shape.size() + missing.size() + held_back.size();
  return fmt::format("loaded {} of the model's {} tensors. Not loaded:\n{}", loaded.size(), total, lines);
}

WeightsReport load_matching_weights(Layer& layer, const std::filesystem::path& path) {
  TensorFile file = read_safetensors(find_model(path));
  WeightsReport report = compare(layer, file, path_text(path));
  for (const auto& [name, type] : file.unread) report.unused.push_back(name);
  if (report.loaded.empty()) {
    fail("{}: no layer's weights match the model by name and shape.{}{}", path_text(path),
         report.other_shape.empty() ? "" : " " + described(report.other_shape.front()) + ".", name_faults(report));
  }
  move_into(layer, std::move(file), report.loaded);
  return report;
}

}  // namespace tarn
