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
/// another shape, it throws and changes nothing.
void load_weights(Layer& layer, const std::filesystem::path& path);
/// The same from tensors in memory. Errors name `source`.
void load_weights(Layer& layer, TensorFile file, const std::string& source);

/// What `load_matching_weights` left out.
struct WeightsReport {
  /// A few lines for the user. Empty if everything was loaded.
  std::string summary() const;
};

/// Sets those weights and statistics that a safetensors file has under the same name and in the same shape.
WeightsReport load_matching_weights(Layer& layer, const std::filesystem::path& path);

}  // namespace tarn
