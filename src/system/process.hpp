#pragma once

#include <cstdint>

namespace tarn {

int64_t process_id();
/// Differs from that of every other thread with the same `machine_id`.
int64_t thread_id();
/// The same for all processes that know each other by `process_id`: those of one container, since the last boot.
uint64_t machine_id();

/// The cores that the calling thread can keep busy: those that it may run on, but no more than an even share of the
/// machine's or the container's among `processes`.
int64_t usable_cores(int64_t processes = 1);
int current_core();
/// Lets the calling thread, which has this number in its pool, reach its part of the cores.
void spread_thread(int64_t number);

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
  /// A bit for each signal that was not blocked before.
  [[maybe_unused]] uint32_t blocked_ = 0;
};

}  // namespace tarn
