#include "config/files.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <system_error>

#include "tensor/fail.hpp"

namespace tarn {

namespace {

constexpr std::string_view kPartialSuffix = ".partial";

std::filesystem::path folder_of(const std::filesystem::path& path) {
  return path.has_parent_path() ? path.parent_path() : ".";
}

/// Makes a new name outlive a power cut. Some file systems cannot, and the file is in place either way.
void sync_folder_of(const std::filesystem::path& path) {
  const int folder = open(folder_of(path).c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (folder < 0) return;
  fsync(folder);
  close(folder);
}

}  // namespace

InputFile open_input(const std::filesystem::path& path) {
  std::error_code problem;
  const uint64_t size = std::filesystem::file_size(path, problem);
  if (problem) fail("{}: cannot read: {}", path.string(), problem.message());
  InputFile file{std::ifstream(path, std::ios::binary), size};
  if (!file.stream) fail("{}: cannot read: {}", path.string(), system_problem());
  return file;
}

void write_atomically(const std::filesystem::path& path, const std::vector<std::span<const std::byte>>& pieces) {
  const std::string partial = fmt::format("{}.{}{}", path.string(), gettid(), kPartialSuffix);
  std::FILE* file = std::fopen(partial.c_str(), "wb");
  bool good = file != nullptr;
  for (const auto piece : pieces) {
    good = good && (piece.empty() || std::fwrite(piece.data(), piece.size(), 1, file) == 1);
  }
  good = good && std::fflush(file) == 0 && fsync(fileno(file)) == 0 && std::rename(partial.c_str(), path.c_str()) == 0;
  const int cause = errno;
  if (file != nullptr) std::fclose(file);
  if (good) return sync_folder_of(path);
  std::remove(partial.c_str());
  fail("{}: cannot write: {}", path.string(), std::generic_category().message(cause));
}

void remove_partial_files(const std::filesystem::path& path) {
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator(folder_of(path), ignored)) {
    const std::string name = entry.path().filename();
    if (name.starts_with(path.filename().string() + ".") && name.ends_with(kPartialSuffix))
      std::filesystem::remove(entry, ignored);
  }
}

std::string system_problem() { return std::generic_category().message(errno); }

std::filesystem::path user_cache_folder(std::string_view name) {
  for (const auto& [variable, below] : {std::pair("XDG_CACHE_HOME", "tarn"), std::pair("HOME", ".cache/tarn")}) {
    const char* folder = std::getenv(variable);
    if (folder != nullptr && *folder != 0) return std::filesystem::path(folder) / below / name;
  }
  return {};
}

}  // namespace tarn
