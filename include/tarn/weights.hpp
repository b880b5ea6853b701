#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "tarn/layer.hpp"
#include "tarn/safetensors.hpp"

namespace tarn {

/// A layer's weights and statistics, under PyTorch's names and in its layouts.
TensorFile weights_of(Layer& layer);

/// Sets a built layer's weights and statistics from a safetensors file. If a tensor is missing, left over or of
/// another shape, it throws and changes nothing. Left-over tensors of types that Tarn does not read, such as masks, are
/// ignored.
void load_weights(Layer& layer, const std::filesystem::path& path);
/// The same from tensors in memory. Errors name `source`.
void load_weights(Layer& layer, TensorFile file, const std::string& source);

/// What `load_matching_weights` did. A tensor of the model that was not loaded keeps its value.
struct WeightsReport {
  struct Misfit {
    std::string name;
    Shape in_file;
    Shape in_model;
  };

  std::vector<std::string> loaded{};
  std::vector<Misfit> other_shape{};
  /// Tensors of the model that the file lacks.
  std::vector<std::string> missing{};
  /// Tensors that fit, but belong to a layer whose weight is missing or which has a tensor of another shape.
  std::vector<std::string> held_back{};
  /// Tensors of the file that the model lacks.
  std::vector<std::string> unused{};

  /// Lines that name each tensor that was not loaded, and why. Empty if everything was loaded.
  std::string summary() const;
};

/// Sets those weights and statistics that a safetensors file has under the same name and in the same shape, as when a
/// trained network gets a new head. Throws if that is none of them.
WeightsReport load_matching_weights(Layer& layer, const std::filesystem::path& path);

}  // namespace tarn
