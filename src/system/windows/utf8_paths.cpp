// MinGW's std::filesystem::path takes each byte of a string for a letter. The linker puts this function in the place of
// its std::codecvt<wchar_t, char>::do_in, so that strings are UTF-8, as on Linux.
#include <locale>

#include "system/windows/api.hpp"

// NOLINTNEXTLINE(bugprone-reserved-identifier, readability-identifier-naming)
extern "C" std::codecvt_base::result __wrap__ZNKSt7codecvtIwciE5do_inERiPKcS3_RS3_PwS5_RS5_(
    const void* /*self*/, std::mbstate_t& /*state*/, const char* from, const char* from_end, const char*& from_next,
    wchar_t* to, wchar_t* to_end, wchar_t*& to_next) {
  to_next =
      to + MultiByteToWideChar(CP_UTF8, 0, from, static_cast<int>(from_end - from), to, static_cast<int>(to_end - to));
  from_next = to_next != to ? from_end : from;
  return from_next == from_end ? std::codecvt_base::ok : std::codecvt_base::error;
}
