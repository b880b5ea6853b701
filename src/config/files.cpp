#include "config/files.hpp"

#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <system_error>

#include "tensor/fail.hpp"

namespace tarn {

InputFile open_input(const std::filesystem::path& path) {
  std::error_code problem;
  const uint64_t size = std::filesystem::file_size(path, problem);
  if (problem) fail("{}: cannot read: {}", path.string(), problem.message());
  InputFile file{std::ifstream(path, std::ios::binary), size};
  if (!file.stream) fail("{}: cannot read: {}", path.string(), std::generic_category().message(errno));
  return file;
}

void write_atomically(const std::filesystem::path& path, const std::vector<std::span<const std::byte>>& pieces) {
  const std::string partial = fmt::format("{}.{}.partial", path.string(), getpid());
  std::FILE* file = std::fopen(partial.c_str(), "wb");
  bool good = file != nullptr;
  for (const auto piece : pieces) {
    good = good && (piece.empty() || std::fwrite(piece.data(), piece.size(), 1, file) == 1);
  }
  good = good && std::fflush(file) == 0 && fsync(fileno(file)) == 0 && std::rename(partial.c_str(), path.c_str()) == 0;
  const int cause = errno;
  if (file != nullptr) std::fclose(file);
  if (good) return;
  std::remove(partial.c_str());
  fail("{}: cannot write: {}", path.string(), std::generic_category().message(cause));
}

}  // namespace tarn
