#pragma once

#include "tarn/safetensors.hpp"

namespace tarn {

/// Where a tensor lies in its file.
struct TensorEntry {
  std::string name;
  Shape shape;
  DType dtype;
  uint64_t begin;
  uint64_t end;
};

/// Reads and checks only a file's header, for callers that map the tensors.
std::vector<TensorEntry> index_safetensors(const std::filesystem::path& path);

}  // namespace tarn
