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

struct TensorIndex {
  std::vector<TensorEntry> entries;
  std::map<std::string, std::string> metadata;
  /// As in a TensorFile. These have no entry.
  std::map<std::string, std::string> unread;
};

/// Reads and checks only a file's header.
TensorIndex index_safetensors(const std::filesystem::path& path);

}  // namespace tarn
