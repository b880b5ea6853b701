#pragma once

#include <windows.h>

#include <filesystem>
#include <memory>
#include <string>

namespace tarn {

/// Null if opening failed.
using Handle = std::unique_ptr<void, decltype(&CloseHandle)>;

std::string utf8_of(std::wstring_view wide);

/// The form of a path that has no limit of 260 characters.
std::wstring long_form(const std::filesystem::path& path);

/// Opens a file or a folder so that, as on Linux, others may still read, write, rename and remove it. Sets `errno`.
Handle open_shared(const std::filesystem::path& path, DWORD access, DWORD creation = OPEN_EXISTING, DWORD flags = 0);

/// Passes on a call's success, and after a failure sets `errno` from Windows' own code.
bool with_errno(bool succeeded);

/// The text of a call that fills a buffer, or says how large that must be.
std::wstring text_from(const auto& fill) {
  std::wstring text;
  for (DWORD size = MAX_PATH; size > text.size();) {
    text.resize(size);
    size = fill(text.data(), size);
    if (size < text.size()) text.resize(size);
  }
  return text;
}

}  // namespace tarn
