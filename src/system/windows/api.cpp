#include "system/windows/api.hpp"

#include <cerrno>
#include <system_error>

#include "system/paths.hpp"

namespace tarn {

// A name may hold half of a surrogate pair, for which a path's `string()` would throw.
std::string utf8_of(std::wstring_view wide) {
  std::string text(3 * wide.size(), 0);
  text.resize(static_cast<size_t>(WideCharToMultiByte(CP_UTF8, 0, wide.data(), static_cast<int>(wide.size()),
                                                      text.data(), static_cast<int>(text.size()), nullptr, nullptr)));
  return text;
}

// Folders have a lower limit than files. Shorter paths keep their form, so that NUL and the like stay devices.
std::wstring long_form(const std::filesystem::path& path) {
  std::wstring full = absolute_path(path);
  if (full.size() < MAX_PATH - 13 || full.starts_with(LR"(\\?\)")) return full;
  return full.starts_with(LR"(\\)") ? LR"(\\?\UNC)" + full.substr(1) : LR"(\\?\)" + full;
}

Handle open_shared(const std::filesystem::path& path, DWORD access, DWORD creation, DWORD flags) {
  HANDLE handle = CreateFileW(path.c_str(), access, FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE, nullptr,
                              creation, flags | FILE_FLAG_BACKUP_SEMANTICS, nullptr);
  return {with_errno(handle != INVALID_HANDLE_VALUE) ? handle : nullptr, CloseHandle};
}

bool with_errno(bool succeeded) {
  if (succeeded) return true;
  switch (const DWORD code = GetLastError()) {
    case ERROR_LOCK_VIOLATION: errno = EWOULDBLOCK; break;
    case ERROR_SHARING_VIOLATION: errno = EBUSY; break;
    case ERROR_PATH_NOT_FOUND:
    case ERROR_INVALID_NAME:
    case ERROR_BAD_NETPATH: errno = ENOENT; break;
    default:
      const std::error_condition known = std::system_category().default_error_condition(static_cast<int>(code));
      errno = known.category() == std::generic_category() ? known.value() : EIO;
  }
  return false;
}

}  // namespace tarn
