#pragma once

#include <csignal>
#include <cstdint>

namespace tarn {

int64_t process_id();
/// Differs from that of every other thread on the machine.
int64_t thread_id();

int64_t online_cores();
/// The cores that the calling thread may run on, and the one that it is on.
int64_t usable_cores();
int current_core();

bool stderr_is_terminal();

/// While it lives, a write of this thread past the limit on file sizes, or into a closed pipe, fails as on a full
/// disk. The system would otherwise kill the program, whose signal handlers are not the library's to change.
class WriteSignalGuard {
 public:
  WriteSignalGuard();
  WriteSignalGuard(const WriteSignalGuard&) = delete;
  WriteSignalGuard& operator=(const WriteSignalGuard&) = delete;
  ~WriteSignalGuard();

 private:
  /// Those that were not blocked before.
  sigset_t blocked_{};
};

}  // namespace tarn
