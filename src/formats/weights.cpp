#include "tarn/weights.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "tensor/fail.hpp"

namespace tarn {
namespace {

std::string first_few(const std::vector<std::string>& names) {
  const auto shown = std::min<size_t>(names.size(), 5);
  return fmt::format("{}{}", fmt::join(names.data(), names.data() + shown, ", "),
                     shown < names.size() ? fmt::format(" and {} more", names.size() - shown) : "");
}

}  // namespace

void load_weights(Layer& layer, TensorFile file, const std::string& source) {
  if (!layer.is_built()) fail("{}: call build() before loading weights", layer.title());
  std::vector<std::pair<Tensor, Array>> matched;
  std::vector<std::string> missing;
  for (const auto& [name, parameter] : layer.parameters()) {
    if (parameter->role == Parameter::Role::Counter) continue;
    auto entry = file.arrays.extract(name);
    const Tensor& tensor = parameter->value;
    if (entry.empty()) {
      if (!name.ends_with("num_batches_tracked")) missing.push_back(name);  // PyTorch does without it too
    } else if (entry.mapped().shape() != tensor.shape()) {
      fail("{}: \"{}\" has the shape {}, but the model needs {}", source, name, entry.mapped().shape().str(),
           tensor.shape().str());
    } else {
      matched.emplace_back(tensor, std::move(entry.mapped()));
    }
  }
  std::vector<std::string> extra;
  for (const auto& [name, array] : file.arrays) extra.push_back(name);
  if (!missing.empty() || !extra.empty()) {
    fail("{}: the weights do not match the model.{}{}", source,
         missing.empty() ? "" : " The file lacks " + first_few(missing) + ".",
         extra.empty() ? "" : " The model has no " + first_few(extra) + ".");
  }
  for (const auto& [tensor, array] : matched) tensor.write(array);
}

TensorFile weights_of(Layer& layer) {
  TensorFile file;
  for (const auto& [name, parameter] : layer.parameters()) {
    if (parameter->role == Parameter::Role::Counter) continue;
    if (!file.arrays.emplace(name, parameter->value.read()).second) fail("two parameters are named \"{}\"", name);
  }
  return file;
}

void load_weights(Layer& layer, const std::filesystem::path& path) {
  load_weights(layer, read_safetensors(path), path.string());
}

std::string WeightsReport::summary() const { return {}; }

WeightsReport load_matching_weights(Layer& layer, const std::filesystem::path& path) {
  load_weights(layer, path);
  return {};
}

}  // namespace tarn
