#include "config/files.hpp"

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <functional>
#include <system_error>
#include <utility>

#include "system/paths.hpp"
#include "system/process.hpp"
#include "tensor/fail.hpp"

namespace tarn {

namespace {

constexpr std::string_view kPartialSuffix = ".partial";

std::filesystem::path folder_of(const std::filesystem::path& path) {
  return path.has_parent_path() ? path.parent_path() : ".";
}

/// How the names of a file's drafts begin. A long name gives way to its hash, so that the draft's fits too.
std::string draft_prefix(const std::filesystem::path& path) {
  constexpr size_t kLongestKept = 64;
  const std::string name = path_text(path.filename());
  return name.size() <= kLongestKept ? name + "." : fmt::format("{:016x}.", std::hash<std::string>()(name));
}

/// Thread numbers repeat among the containers and machines that share a folder.
std::filesystem::path draft_of(const std::filesystem::path& path) {
  const uint64_t writer = machine_id() + static_cast<uint64_t>(thread_id());
  return path.parent_path() / fmt::format("{}{:x}{}", draft_prefix(path), writer, kPartialSuffix);
}

[[noreturn]] void fail_writing(const std::filesystem::path& path, int cause) {
  errno = cause;
  fail("{}: cannot write: {}", path_text(path), system_problem());
}

/// Returns 0, or the `errno` of what failed.
int write_pieces(const std::filesystem::path& path, bool appends,
                 const std::vector<std::span<const std::byte>>& pieces) {
  const WriteSignalGuard guard;
  std::FILE* file = open_stream(path, appends);
  if (file == nullptr) return errno;
  const auto write = [&](auto piece) { return piece.empty() || std::fwrite(piece.data(), piece.size(), 1, file) == 1; };
  const int cause = std::ranges::all_of(pieces, write) && std::fflush(file) == 0 && OpenFile(file).sync() ? 0 : errno;
  std::fclose(file);
  return cause;
}

}  // namespace

InputFile open_input(const std::filesystem::path& path) {
  std::error_code problem;
  const uint64_t size = std::filesystem::file_size(path, problem);
  if (problem) fail("{}: cannot read: {}", path_text(path), problem.message());
  InputFile file{std::ifstream(path, std::ios::binary), size};
  if (!file.stream) fail("{}: cannot read: {}", path_text(path), system_problem());
  return file;
}

DraftFile::DraftFile(std::filesystem::path path, const std::vector<std::span<const std::byte>>& pieces)
    : path_(std::move(path)), draft_(draft_of(path_)) {
  std::error_code absent;
  // Renaming would put a file in the place of a device or a pipe.
  if (const auto old = std::filesystem::status(path_, absent); exists(old) && !is_regular_file(old)) {
    fail("{}: cannot write: it is not a regular file", path_text(path_));
  }
  if (const int cause = write_pieces(draft_, false, pieces)) {
    remove_file(draft_);
    fail_writing(path_, cause);
  }
}

DraftFile::~DraftFile() { remove_file(draft_); }

void DraftFile::commit() const { move_file(draft_, path_); }

void write_atomically(const std::filesystem::path& path, const std::vector<std::span<const std::byte>>& pieces) {
  DraftFile(path, pieces).commit();
}

void move_file(const std::filesystem::path& from, const std::filesystem::path& to) {
  if (!replace_file(from, to)) fail_writing(to, errno);
  // Some file systems cannot, and the file is in place either way.
  OpenFile(folder_of(to), OpenFile::For::Reading).sync();
}

void append_to_file(const std::filesystem::path& path, std::string_view text) {
  std::error_code problem;
  const uint64_t size = std::filesystem::file_size(path, problem);
  if (const int cause = write_pieces(path, true, {std::as_bytes(std::span(text))})) {
    const WriteSignalGuard guard;
    std::filesystem::resize_file(path, problem ? 0 : size, problem);
    fail_writing(path, cause);
  }
}

void remove_partial_files(const std::filesystem::path& path) {
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator(folder_of(path), ignored)) {
    const std::string name = path_text(entry.path().filename());
    if (name.starts_with(draft_prefix(path)) && name.ends_with(kPartialSuffix)) remove_file(entry);
  }
}

}  // namespace tarn
