// A process makes its claim first and looks for rivals afterwards. So two that come together may both step back and
// try again, but they cannot both win.
#include "system/linux/claim.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <chrono>
#include <condition_variable>
#include <csignal>
#include <cstdlib>
#include <mutex>
#include <random>
#include <thread>
#include <utility>

#include "system/process.hpp"

namespace tarn {
namespace {

constexpr std::chrono::seconds kHeartbeatEvery{5};
constexpr std::chrono::seconds kLapsesAfter{60};
constexpr int kTriesIfFree = 5;
constexpr std::string_view kSharedClaim = ".shared";
constexpr std::string_view kExclusiveClaim = ".exclusive";

std::string machine_prefix() { return fmt::format("{:016x}-", machine_id()); }

/// `holder` is "MACHINE-PROCESS-...". `now` is the file server's time, since the clocks of machines differ.
bool is_held(const std::filesystem::path& claim, const std::string& holder, int64_t now) {
  if (const std::string own = machine_prefix(); holder.starts_with(own)) {
    return kill(static_cast<pid_t>(std::strtol(&holder[own.size()], nullptr, 10)), 0) == 0 || errno != ESRCH;
  }
  const OpenFile opened(claim, OpenFile::For::Reading);  // makes NFS ask the server, and not its cache
  const std::optional<FileStatus> status = status_of(claim);
  return status && status->modified > now - std::chrono::nanoseconds(kLapsesAfter).count();
}

/// Makes the claim `own`, and removes those that have lapsed. Returns 0, or the `errno` of what is in the way.
int stake(const std::filesystem::path& own, const std::string& prefix) {
  const std::optional<FileStatus> made = OpenFile(own, OpenFile::For::Create) ? status_of(own) : std::nullopt;
  if (!made) return errno;
  std::error_code problem;
  for (std::filesystem::directory_iterator entry(own.parent_path(), problem); entry != end(entry);
       entry.increment(problem)) {
    const std::filesystem::path& other = entry->path();
    const std::string name = other.filename();
    const bool is_shared = name.ends_with(kSharedClaim);
    if (other == own || !name.starts_with(prefix) || !(is_shared || name.ends_with(kExclusiveClaim))) continue;
    if (!is_held(other, name.substr(prefix.size()), made->modified)) {
      std::remove(other.c_str());
    } else if (!is_shared || own.extension() != kSharedClaim) {
      return EWOULDBLOCK;
    }
  }
  return problem.value();
}

}  // namespace

/// Renews a claim's time of modification, which is all that another machine can see of this process.
struct Claim::Heartbeat {
  explicit Heartbeat(const std::filesystem::path& file)
      : thread([this, file](const std::stop_token& stop) {
          std::unique_lock lock(mutex);
          while (!wake.wait_for(lock, stop, kHeartbeatEvery, [&] { return stop.stop_requested(); })) {
            utimensat(AT_FDCWD, file.c_str(), nullptr, 0);
          }
        }) {}

  std::mutex mutex;
  std::condition_variable_any wake;
  std::jthread thread;
};

Claim::Claim(std::filesystem::path file)
    : file_(std::move(file)), process_(process_id()), heartbeat_(std::make_unique<Heartbeat>(file_)) {}

Claim::~Claim() {
  if (process_ == process_id()) {
    std::remove(file_.c_str());
  } else {
    std::ignore = heartbeat_.release();  // a forked child has neither the claim nor the thread
  }
}

std::unique_ptr<Claim> Claim::take(const std::filesystem::path& locked, Lock kind) {
  static std::atomic<int64_t> claims{0};
  const std::string prefix = locked.filename().string() + "@";
  const std::string name = fmt::format("{}{}{}-{}{}", prefix, machine_prefix(), process_id(), claims++,
                                       kind == Lock::Shared ? kSharedClaim : kExclusiveClaim);
  std::error_code unknown;
  const std::filesystem::path own = std::filesystem::absolute(locked, unknown).replace_filename(name);
  std::mt19937_64 jitter(std::filesystem::hash_value(own));
  for (int tries = 1;; ++tries) {
    int cause = stake(own, prefix);
    try {
      if (cause == 0) return std::unique_ptr<Claim>(new Claim(own));
    } catch (const std::system_error&) {
      cause = ENOMEM;  // no thread could start
    }
    std::remove(own.c_str());
    if (cause != EWOULDBLOCK || (kind == Lock::ExclusiveIfFree && tries == kTriesIfFree)) {
      errno = cause;
      return nullptr;
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(jitter() % (8U << std::min(tries, 7))));
  }
}

}  // namespace tarn
