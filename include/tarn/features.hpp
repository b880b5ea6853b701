#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "tarn/array.hpp"
#include "tarn/device.hpp"

namespace tarn {

/// What a layer gives for some samples, from `Predictor::features`.
struct Features {
  /// A row for each sample.
  Array values{};
  /// Where each came from, as `Prediction::place` says.
  std::vector<std::string> places{};
  /// A hash of the model, its preprocessing and the layer. Features can be compared only if it agrees, or is empty.
  std::string origin{};
};

/// A safetensors file with the tensor "features", and in its metadata the JSON list "places". It replaces only another
/// such file.
void save_features(const Features& features, const std::filesystem::path& path);
Features load_features(const std::filesystem::path& path);

/// Both are `[queries, count]`, the nearest first.
struct Neighbors {
  /// int64 rows of what was searched.
  Array indices;
  /// Cosines, from -1 to 1.
  Array similarities;
};

/// For each query, the `count` rows of `among` whose direction is most like its own, or all if there are fewer.
Neighbors nearest(const Features& queries, const Features& among, int64_t count, const Device& device);

}  // namespace tarn
