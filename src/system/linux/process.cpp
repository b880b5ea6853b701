#include "system/process.hpp"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <fstream>
#include <functional>
#include <string>

#include "system/file.hpp"
#include "system/linux/cgroups.hpp"

namespace tarn {
namespace {

sigset_t write_signals(uint32_t bits) {
  sigset_t signals{};
  sigemptyset(&signals);
  for (const int signal : {SIGXFSZ, SIGPIPE}) {
    if ((bits >> signal & 1) != 0) sigaddset(&signals, signal);
  }
  return signals;
}

}  // namespace

int64_t process_id() { return getpid(); }

int64_t thread_id() { return gettid(); }

uint64_t machine_id() {
  std::array<char, 256> host{};
  gethostname(host.data(), host.size() - 1);
  std::string boot;
  std::ifstream("/proc/sys/kernel/random/boot_id") >> boot;
  const uint64_t container = status_of("/proc/self/ns/pid").value_or(FileStatus()).identity.second;
  return std::hash<std::string>()(host.data() + boot + std::to_string(container));
}

int64_t usable_cores(int64_t processes) {
  const int64_t all = std::min<int64_t>(sysconf(_SC_NPROCESSORS_ONLN), cgroup_limits().cores);
  const int64_t share = std::max<int64_t>(all / processes, 1);
  cpu_set_t cores;
  return sched_getaffinity(0, sizeof cores, &cores) == 0 ? std::min<int64_t>(CPU_COUNT(&cores), share) : share;
}

int current_core() { return sched_getcpu(); }

void spread_thread(int64_t /*number*/) {}

bool stderr_is_terminal() { return isatty(STDERR_FILENO) != 0; }

WriteSignalGuard::WriteSignalGuard() {
  const sigset_t both = write_signals(UINT32_MAX);
  sigset_t before{};
  pthread_sigmask(SIG_BLOCK, &both, &before);
  for (const int signal : {SIGXFSZ, SIGPIPE}) blocked_ |= sigismember(&before, signal) == 0 ? 1U << signal : 0;
}

WriteSignalGuard::~WriteSignalGuard() {
  const sigset_t blocked = write_signals(blocked_);
  const timespec no_wait{};
  while (sigtimedwait(&blocked, nullptr, &no_wait) > 0) {
  }
  pthread_sigmask(SIG_UNBLOCK, &blocked, nullptr);
}

}  // namespace tarn
