#include "system/process.hpp"

#include <sched.h>
#include <unistd.h>

#include <initializer_list>

namespace tarn {

int64_t process_id() { return getpid(); }

int64_t thread_id() { return gettid(); }

int64_t online_cores() { return sysconf(_SC_NPROCESSORS_ONLN); }

int64_t usable_cores() {
  cpu_set_t cores;
  return sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : online_cores();
}

int current_core() { return sched_getcpu(); }

bool stderr_is_terminal() { return isatty(STDERR_FILENO) != 0; }

WriteSignalGuard::WriteSignalGuard() {
  sigset_t before{};
  pthread_sigmask(SIG_BLOCK, nullptr, &before);
  sigemptyset(&blocked_);
  for (const int signal : {SIGXFSZ, SIGPIPE}) {
    if (sigismember(&before, signal) == 0) sigaddset(&blocked_, signal);
  }
  pthread_sigmask(SIG_BLOCK, &blocked_, nullptr);
}

WriteSignalGuard::~WriteSignalGuard() {
  const timespec no_wait{};
  while (sigtimedwait(&blocked_, nullptr, &no_wait) > 0) {
  }
  pthread_sigmask(SIG_UNBLOCK, &blocked_, nullptr);
}

}  // namespace tarn
