#include "system/file.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <io.h>

#include <array>
#include <atomic>
#include <bit>
#include <cerrno>
#include <system_error>

#include "system/windows/api.hpp"

namespace tarn {

/// Every file system has locks.
class Claim {};

namespace {

HANDLE handle_of(int number) { return std::bit_cast<HANDLE>(_get_osfhandle(number)); }

int number_for(Handle handle, int flags = 0) {
  const int number = handle ? _open_osfhandle(std::bit_cast<intptr_t>(handle.get()), flags | _O_BINARY) : -1;
  if (number >= 0) std::ignore = handle.release();
  return number;
}

int64_t nanoseconds(LARGE_INTEGER time) {
  constexpr uint64_t kTicksFrom1601To1970 = 116'444'736'000'000'000;
  return static_cast<int64_t>((static_cast<uint64_t>(time.QuadPart) - kTicksFrom1601To1970) * 100);
}

std::optional<FileStatus> status_by_handle(HANDLE file) {
  if (GetFileType(file) != FILE_TYPE_DISK) return FileStatus();
  BY_HANDLE_FILE_INFORMATION about{};
  FILE_BASIC_INFO times{};
  if (!with_errno(GetFileInformationByHandle(file, &about) != 0 &&
                  GetFileInformationByHandleEx(file, FileBasicInfo, &times, sizeof times) != 0))
    return std::nullopt;
  const bool is_folder = (about.dwFileAttributes & FILE_ATTRIBUTE_DIRECTORY) != 0;
  return FileStatus{
      .is_regular = !is_folder,
      .is_folder = is_folder,
      .is_own = true,  // users share no cache
      .size = int64_t{about.nFileSizeHigh} << 32 | about.nFileSizeLow,
      .modified = nanoseconds(times.LastWriteTime),
      .changed = nanoseconds(times.ChangeTime),
      .identity = {about.dwVolumeSerialNumber, uint64_t{about.nFileIndexHigh} << 32 | about.nFileIndexLow}};
}

OVERLAPPED at_offset(uint64_t offset) {
  OVERLAPPED place{};
  place.Offset = static_cast<DWORD>(offset);
  place.OffsetHigh = static_cast<DWORD>(offset >> 32);
  return place;
}

bool try_move(const std::filesystem::path& from, const std::filesystem::path& to) {
  constexpr DWORD kHow = MOVEFILE_REPLACE_EXISTING | MOVEFILE_WRITE_THROUGH;
  return with_errno(MoveFileExW(long_form(from).c_str(), long_form(to).c_str(), kHow) != 0);
}

/// Virus scanners and indexers hold each new file for a moment.
bool move_patiently(const std::filesystem::path& from, const std::filesystem::path& to) {
  for (DWORD pause = 1; !try_move(from, to); pause *= 2) {
    if (errno != EBUSY || pause > 1000) return false;
    Sleep(pause);
  }
  return true;
}

/// A hidden name for a file that is on its way out. One that is open or mapped keeps its name until it is closed.
std::filesystem::path aside_of(const std::filesystem::path& path) {
  static std::atomic<int64_t> count{0};
  return path.parent_path() / fmt::format(".tarn-{}-{}-{}.removed", GetCurrentProcessId(), GetTickCount64(), count++);
}

bool remove_once_closed(const std::filesystem::path& path) {
  return open_shared(path, DELETE, OPEN_EXISTING, FILE_FLAG_DELETE_ON_CLOSE | FILE_FLAG_OPEN_REPARSE_POINT) != nullptr;
}

}  // namespace

std::string system_problem() {
  return errno == EBUSY ? "another program has it open" : std::generic_category().message(errno);
}

std::optional<FileStatus> status_of(const std::filesystem::path& path, bool follow_links) {
  const Handle file = open_shared(path, 0, OPEN_EXISTING, follow_links ? 0 : FILE_FLAG_OPEN_REPARSE_POINT);
  return file ? status_by_handle(file.get()) : std::nullopt;
}

bool may_write(const std::filesystem::path& path) { return open_shared(path, FILE_WRITE_DATA) != nullptr; }

std::FILE* open_stream(const std::filesystem::path& path, bool appends) {
  Handle file = open_shared(path, GENERIC_READ | GENERIC_WRITE, appends ? OPEN_ALWAYS : CREATE_ALWAYS);
  const int number = number_for(std::move(file), appends ? _O_APPEND : 0);
  return number >= 0 ? _fdopen(number, appends ? "ab" : "w+b") : nullptr;
}

bool remove_file(const std::filesystem::path& path) {
  const std::optional<FileStatus> status = status_of(path, false);
  if (!status || status->is_folder) return status && with_errno(RemoveDirectoryW(path.c_str()) != 0);
  const std::filesystem::path aside = aside_of(path);
  return move_patiently(path, aside) && remove_once_closed(aside);
}

bool replace_file(const std::filesystem::path& from, const std::filesystem::path& to) {
  if (try_move(from, to)) return true;
  if (!status_of(to).value_or(FileStatus()).is_regular) return move_patiently(from, to);
  const std::filesystem::path aside = aside_of(to);
  if (!status_of(from) || !move_patiently(to, aside)) return false;
  if (move_patiently(from, to)) return remove_once_closed(aside), true;
  const int cause = errno;
  move_patiently(aside, to);
  errno = cause;
  return false;
}

OpenFile::OpenFile(const std::filesystem::path& path, For use)
    : path_(path),
      number_(number_for(open_shared(path, use == For::Reading ? GENERIC_READ : GENERIC_READ | GENERIC_WRITE,
                                     use == For::Create ? OPEN_ALWAYS : OPEN_EXISTING))) {}

OpenFile::OpenFile(std::FILE* stream) : number_(_fileno(stream)), is_borrowed_(true) {}

OpenFile::~OpenFile() {
  if (number_ >= 0 && !is_borrowed_) _close(number_);
}

// A lock forbids others to touch its bytes, so it is on one that no file has.
bool OpenFile::lock(Lock kind) const {
  constexpr std::array<DWORD, 3> kKinds{0, LOCKFILE_EXCLUSIVE_LOCK,
                                        LOCKFILE_EXCLUSIVE_LOCK | LOCKFILE_FAIL_IMMEDIATELY};
  OVERLAPPED place = at_offset(uint64_t{1} << 62);
  return number_ >= 0 &&
         with_errno(LockFileEx(handle_of(number_), kKinds.at(static_cast<size_t>(kind)), 0, 1, 0, &place) != 0);
}

std::optional<FileStatus> OpenFile::status() const {
  return number_ >= 0 ? status_by_handle(handle_of(number_)) : std::nullopt;
}

bool OpenFile::was_removed() const {
  const std::optional<FileStatus> own = status();
  const std::optional<FileStatus> named = status_of(path_);
  return !own || !named || own->identity != named->identity;
}

// A read moves the file's position also when it is given an offset.
std::optional<size_t> OpenFile::read_at(uint64_t offset, std::span<std::byte> bytes) const {
  if (number_ < 0) return std::nullopt;
  const int64_t position = _telli64(number_);
  OVERLAPPED place = at_offset(offset);
  DWORD got = 0;
  const auto wanted = static_cast<DWORD>(std::min<size_t>(bytes.size(), MAXLONG));
  const bool has_read = ReadFile(handle_of(number_), bytes.data(), wanted, &got, &place) != 0;
  if (!with_errno(has_read || GetLastError() == ERROR_HANDLE_EOF)) return std::nullopt;
  _lseeki64(number_, position, SEEK_SET);
  return got;
}

bool OpenFile::sync() const {
  return number_ >= 0 &&
         with_errno(FlushFileBuffers(handle_of(number_)) != 0 || GetLastError() == ERROR_INVALID_FUNCTION);
}

void OpenFile::touch() const {
  FILETIME now{};
  GetSystemTimeAsFileTime(&now);
  if (const Handle file = open_shared(path_, FILE_WRITE_ATTRIBUTES)) SetFileTime(file.get(), nullptr, nullptr, &now);
}

}  // namespace tarn
