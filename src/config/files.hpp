#pragma once

#include <cstdint>
#include <filesystem>
#include <fstream>

namespace tarn {

struct InputFile {
  std::ifstream stream;
  uint64_t size = 0;
};

/// Opens a file for binary reading, or throws an Error that names it and the cause.
InputFile open_input(const std::filesystem::path& path);

}  // namespace tarn
