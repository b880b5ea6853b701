#include "config/files.hpp"

#include <cerrno>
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

}  // namespace tarn
