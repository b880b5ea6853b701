#include "system/program.hpp"

#include <fcntl.h>
#include <io.h>

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <span>

#include "system/windows/api.hpp"
// It needs windows.h first.
#include <shellapi.h>

namespace tarn {
namespace {

std::atomic<bool> stop_requested{false};

/// It runs on a thread of its own. When the window closes, the process ends as soon as it returns, or some seconds
/// later.
BOOL WINAPI on_console_event(DWORD event) {
  if (stop_requested.exchange(true)) return FALSE;
  if (event != CTRL_C_EVENT && event != CTRL_BREAK_EVENT) Sleep(INFINITE);
  return TRUE;
}

}  // namespace

// Those of `main` are in the local code page, which lacks most letters.
std::vector<std::string> start_program(int count, char** /*arguments*/) {
  static const UINT code_page = GetConsoleOutputCP();
  if (SetConsoleOutputCP(CP_UTF8) != 0) std::atexit([] { std::fflush(nullptr), SetConsoleOutputCP(code_page); });
  for (std::FILE* stream : {stdout, stderr}) _setmode(_fileno(stream), _O_BINARY);
  wchar_t** const wide = CommandLineToArgvW(GetCommandLineW(), &count);
  std::vector<std::string> words;
  for (const wchar_t* word : std::span(wide + 1, wide + count)) words.push_back(utf8_of(word));
  LocalFree(static_cast<void*>(wide));
  return words;
}

void ignore_write_signals() {}

void catch_stop_requests() { SetConsoleCtrlHandler(on_console_event, TRUE); }

bool is_stop_requested() { return stop_requested; }

}  // namespace tarn
