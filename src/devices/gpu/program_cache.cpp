// A file is the binary's checksum, the whole key and the binary. Keeping the key makes a clash of file names harmless.
#include "devices/gpu/program_cache.hpp"

#include <fmt/core.h>

#include <cstdint>
#include <fstream>
#include <sstream>
#include <utility>
#include "config/files.hpp"
#include "system/file.hpp"
#include "tarn/error.hpp"

namespace tarn::gpu {
namespace {

constexpr size_t kDigestLength = 16;

/// 64-bit FNV-1a, in hexadecimal.
std::string digest(std::string_view bytes) {
  uint64_t hash = 0xcbf29ce484222325U;
  for (const char byte : bytes) hash = (hash ^ static_cast<uint8_t>(byte)) * 0x100000001b3U;
  return fmt::format("{:016x}", hash);
}

}  // namespace

ProgramCache::ProgramCache(std::filesystem::path folder, std::string compiler)
    : folder_(std::move(folder)), compiler_(std::move(compiler)) {}

std::string ProgramCache::key_of(std::string_view source) const {
  return fmt::format("\n{} {}\n{}\n{}", compiler_.size(), source.size(), compiler_, source);
}

std::filesystem::path ProgramCache::path_of(std::string_view key) const { return folder_ / (digest(key) + ".bin"); }

std::optional<std::string> ProgramCache::load(std::string_view source) const {
  if (folder_.empty()) return std::nullopt;
  const std::string key = key_of(source);
  std::ostringstream read;
  read << std::ifstream(path_of(key), std::ios::binary).rdbuf();
  const std::string file = std::move(read).str();
  const size_t header = kDigestLength + key.size();
  if (file.size() < header || file.compare(kDigestLength, key.size(), key) != 0) return std::nullopt;
  std::string binary = file.substr(header);
  if (!file.starts_with(digest(binary))) return std::nullopt;
  OpenFile(path_of(key), OpenFile::For::Reading).touch();
  return binary;
}

void ProgramCache::store(std::string_view source, std::string_view binary) const {
  if (folder_.empty()) return;
  const std::string key = key_of(source);
  const std::string file = digest(binary) + key + std::string(binary);
  std::error_code ignored;
  std::filesystem::create_directories(folder_, ignored);
  try {
    write_atomically(path_of(key), {std::as_bytes(std::span(file))});
    trim_cache(folder_, ".bin");
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the program is compiled again next time
  }
}

}  // namespace tarn::gpu
