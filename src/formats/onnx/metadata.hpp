#pragma once

#include "formats/onnx/model.hpp"
#include "tarn/model_file.hpp"

namespace tarn::onnx {

/// What a model says beside its weights.
struct Metadata {
  ModelInfo info;
  /// Whether the graph starts with `normalization_nodes`.
  bool normalizes = false;
  /// One sample's shape for each input, if the graph leaves some of it open.
  std::vector<Ints> samples{};
};

void write_metadata(const Metadata& metadata, Model& model);
/// Nothing for a file that Tarn did not write.
std::optional<Metadata> read_metadata(const Model& model);

}  // namespace tarn::onnx
