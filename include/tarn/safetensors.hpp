#pragma once

#include <filesystem>
#include <map>
#include <string>

#include "tarn/array.hpp"

namespace tarn {

/// The content of a safetensors file.
struct TensorFile {
  std::map<std::string, Array> arrays;
  std::map<std::string, std::string> metadata;
  /// The names of the tensors that were not read, each with its element type: one that is no DType, such as "BOOL".
  std::map<std::string, std::string> unread{};
};

/// Reads a file. Every size in its header is checked against the file before memory is spent on it.
TensorFile read_safetensors(const std::filesystem::path& path);

/// The same for a file's content. Errors name `source`.
TensorFile parse_safetensors(std::span<const std::byte> bytes, const std::string& source);

/// Reads only a file's metadata.
std::map<std::string, std::string> read_safetensors_metadata(const std::filesystem::path& path);

/// Writes a file. It takes the place of an existing one only once it is whole.
void write_safetensors(const std::filesystem::path& path, const TensorFile& file);

}  // namespace tarn
