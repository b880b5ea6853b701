#pragma once

#include <cstdint>
#include <cstdio>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>

/// What the standard library cannot do with files. After a failure, `errno` has the cause.
namespace tarn {

/// What `errno` says.
std::string system_problem();

struct FileStatus {
  bool is_regular = false;
  bool is_folder = false;
  /// Whether it belongs to this user.
  bool is_own = false;
  int64_t size = 0;
  /// In nanoseconds since 1970. A change of the name or the times also counts as a change.
  int64_t modified = 0;
  int64_t changed = 0;
  /// The same for every path to one file.
  std::pair<uint64_t, uint64_t> identity{};
};

std::optional<FileStatus> status_of(const std::filesystem::path& path, bool follow_links = true);

bool may_write(const std::filesystem::path& path);

/// A binary stream that appends to the file, or else starts it anew. Null after a failure.
std::FILE* open_stream(const std::filesystem::path& path, bool appends = false);
/// These two free or reuse the name at once, also if the file is open or mapped.
bool remove_file(const std::filesystem::path& path);
bool replace_file(const std::filesystem::path& from, const std::filesystem::path& to);

class Claim;

/// A lock ends when its file is closed, however the process ends.
enum class Lock : uint8_t { Shared, Exclusive, ExclusiveIfFree };

/// An open file, which is false if opening failed.
class OpenFile {
 public:
  /// `Create` also opens a file that is there.
  enum class For : uint8_t { Reading, Writing, Create };

  OpenFile(const std::filesystem::path& path, For use);
  /// The file behind a stream, whose buffer must be flushed. They share their locks.
  explicit OpenFile(std::FILE* stream);
  OpenFile(const OpenFile&) = delete;
  OpenFile& operator=(const OpenFile&) = delete;
  ~OpenFile();

  explicit operator bool() const { return number_ >= 0; }
  /// For libraries, which on Windows know no Unicode or long paths. One that closes it needs it released.
  int descriptor() const { return number_; }
  int release() { return std::exchange(number_, -1); }
  /// Takes one lock. `errno` is EWOULDBLOCK if it is not free. Where the file system has no locks, a Claim takes their
  /// place; a stream has no name to claim, so it is then left unlocked.
  bool lock(Lock kind) const;
  std::optional<FileStatus> status() const;
  /// Whether another process took the file's name away since it was opened.
  bool was_removed() const;
  /// The bytes that were read, which at the end are 0.
  std::optional<size_t> read_at(uint64_t offset, std::span<std::byte> bytes) const;
  /// Waits until the file, or a folder's list of names, is on the disk, if the file system can tell.
  bool sync() const;
  /// Sets the time of modification to now, if the file allows it.
  void touch() const;

 private:
  std::filesystem::path path_;
  mutable std::unique_ptr<Claim> claim_;
  int number_;
  bool is_borrowed_ = false;
};

}  // namespace tarn
