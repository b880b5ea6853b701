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
};

/// Reads a file. Every size in its header is checked against the file before memory is spent on it.
TensorFile read_safetensors(const std::filesystem::path& path);

/// Writes a file. It takes the place of an existing one only once it is whole.
void write_safetensors(const std::filesystem::path& path, const TensorFile& file);

}  // namespace tarn
