// MinGW's std::filesystem and file streams rest on these calls, which fail on long paths. The linker puts the
// functions of this file in their place, so that no other code has to know.
#include <dirent.h>
#include <share.h>
#include <sys/stat.h>

#include <algorithm>
#include <cstdio>
#include <cwchar>
#include <utility>

#include "system/file.hpp"
#include "system/windows/api.hpp"

namespace tarn {
namespace {

struct Listing {
  HANDLE search = nullptr;
  WIN32_FIND_DATAW found{};
  bool is_fresh = true;
  _wdirent entry{};
};

int stat_long(const wchar_t* path, struct _stat64* result) {
  const std::optional<FileStatus> status = status_of(path);
  if (!status) return -1;
  *result = {};
  result->st_mode = (status->is_folder ? _S_IFDIR : status->is_regular ? _S_IFREG : _S_IFCHR) | _S_IREAD | _S_IWRITE;
  result->st_dev = static_cast<_dev_t>(status->identity.first);
  result->st_size = status->size;
  result->st_mtime = status->modified / 1'000'000'000;
  return 0;
}

template <auto& Call, class Result, class... Rest>
Result on_long_form(const wchar_t* path, Rest... rest) {
  return Call(long_form(path).c_str(), rest...);
}

/// It also lets others replace a file while it is being read.
std::FILE* fopen_long(const wchar_t* path, const wchar_t* mode) {
  if (mode[0] != L'r' || std::wcschr(mode, L'+') != nullptr) return _wfsopen(long_form(path).c_str(), mode, _SH_DENYNO);
  const int number = OpenFile(path, OpenFile::For::Reading).release();
  return number >= 0 ? _fdopen(number, "rb") : nullptr;
}

}  // namespace
}  // namespace tarn

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming)
extern "C" {

#define TARN_WRAP(name)                         \
  extern decltype(&(name)) __real___imp_##name; \
  decltype(&(name)) __wrap___imp_##name = tarn::on_long_form<__real___imp_##name>
TARN_WRAP(CreateFileW);
TARN_WRAP(DeleteFileW);
TARN_WRAP(RemoveDirectoryW);
TARN_WRAP(_wmkdir);
auto* __wrap___imp__wstat64 = &tarn::stat_long;
auto* __wrap___imp__wfopen = &tarn::fopen_long;

tarn::Listing* __wrap__wopendir(const wchar_t* path) {
  auto listing = std::make_unique<tarn::Listing>();
  listing->search = FindFirstFileExW(tarn::long_form(std::filesystem::path(path) / "*").c_str(), FindExInfoBasic,
                                     &listing->found, FindExSearchNameMatch, nullptr, FIND_FIRST_EX_LARGE_FETCH);
  return tarn::with_errno(listing->search != INVALID_HANDLE_VALUE) ? listing.release() : nullptr;
}

_wdirent* __wrap__wreaddir(tarn::Listing* listing) {
  if (!std::exchange(listing->is_fresh, false) && FindNextFileW(listing->search, &listing->found) == 0) {
    tarn::with_errno(GetLastError() == ERROR_NO_MORE_FILES);
    return nullptr;
  }
  std::ranges::copy(listing->found.cFileName, listing->entry.d_name);
  return &listing->entry;
}

int __wrap__wclosedir(tarn::Listing* listing) {
  FindClose(std::unique_ptr<tarn::Listing>(listing)->search);
  return 0;
}
}
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)
