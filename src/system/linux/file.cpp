#include "system/file.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <system_error>

#include "system/linux/claim.hpp"

namespace tarn {
namespace {

int64_t nanoseconds(const timespec& time) {
  return static_cast<int64_t>(static_cast<uint64_t>(time.tv_sec) * 1'000'000'000 + static_cast<uint64_t>(time.tv_nsec));
}

std::optional<FileStatus> translated(int result, const struct stat& status) {
  if (result != 0) return std::nullopt;
  static const uid_t user = geteuid();
  return FileStatus{.is_regular = S_ISREG(status.st_mode),
                    .is_folder = S_ISDIR(status.st_mode),
                    .is_own = status.st_uid == user,
                    .size = status.st_size,
                    .modified = nanoseconds(status.st_mtim),
                    .changed = nanoseconds(status.st_ctim),
                    .identity = {status.st_dev, status.st_ino}};
}

}  // namespace

std::string system_problem() { return std::generic_category().message(errno); }

std::optional<FileStatus> status_of(const std::filesystem::path& path, bool follow_links) {
  struct stat status {};
  const int result = follow_links ? stat(path.c_str(), &status) : lstat(path.c_str(), &status);
  return translated(result, status);
}

bool may_write(const std::filesystem::path& path) { return access(path.c_str(), W_OK) == 0; }

std::FILE* open_stream(const std::filesystem::path& path, bool appends) {
  return std::fopen(path.c_str(), appends ? "abe" : "w+be");
}

bool remove_file(const std::filesystem::path& path) { return std::remove(path.c_str()) == 0; }

bool replace_file(const std::filesystem::path& from, const std::filesystem::path& to) {
  return std::rename(from.c_str(), to.c_str()) == 0;
}

OpenFile::OpenFile(const std::filesystem::path& path, For use) : path_(path) {
  constexpr std::array kFlags{O_RDONLY, O_RDWR, O_RDWR | O_CREAT};
  // Without O_NONBLOCK, opening a pipe would wait for a writer.
  number_ = open(path.c_str(), kFlags.at(static_cast<size_t>(use)) | O_CLOEXEC | O_NONBLOCK, 0666);
}

OpenFile::OpenFile(std::FILE* stream) : number_(fileno(stream)), is_borrowed_(true) {}

OpenFile::~OpenFile() {
  if (number_ >= 0 && !is_borrowed_) close(number_);
}

bool OpenFile::lock(Lock kind) const {
  constexpr std::array kKinds{LOCK_SH, LOCK_EX, LOCK_EX | LOCK_NB};
  while (flock(number_, kKinds.at(static_cast<size_t>(kind))) != 0) {
    if (errno == EINTR) continue;
    if (errno == EWOULDBLOCK || errno == EBADF) return false;
    // NFS without its lock service says ENOLCK, Lustre ENOSYS, and others have codes of their own.
    if (!is_borrowed_) claim_ = Claim::take(path_, kind);
    return is_borrowed_ || claim_ != nullptr;
  }
  return true;
}

std::optional<FileStatus> OpenFile::status() const {
  struct stat status {};
  const int result = number_ >= 0 ? fstat(number_, &status) : -1;
  return translated(result, status);
}

bool OpenFile::was_removed() const {
  struct stat status {};
  return fstat(number_, &status) != 0 || status.st_nlink == 0;
}

std::optional<size_t> OpenFile::read_at(uint64_t offset, std::span<std::byte> bytes) const {
  const ssize_t got = pread(number_, bytes.data(), bytes.size(), static_cast<off_t>(offset));
  return got >= 0 ? std::optional(static_cast<size_t>(got)) : std::nullopt;
}

bool OpenFile::sync() const { return fsync(number_) == 0 || errno == EINVAL || errno == ENOSYS || errno == ENOTSUP; }

void OpenFile::touch() const { futimens(number_, nullptr); }

}  // namespace tarn
