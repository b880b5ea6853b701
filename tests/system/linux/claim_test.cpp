#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <chrono>
#include <csignal>
#include <thread>

#include "config/files.hpp"
#include "data/cache.hpp"
#include "support/helpers.hpp"

namespace {
int flock_problem = 0;
}

/// Takes the place of the C library's in this program.
extern "C" int flock(int file, int kind) noexcept {
  errno = flock_problem;
  return flock_problem != 0 ? -1 : static_cast<int>(syscall(SYS_flock, file, kind));
}

namespace tarn::test {
namespace {

struct WithoutLocks : TemporaryFolder {
  WithoutLocks() { flock_problem = ENOLCK; }
  ~WithoutLocks() { flock_problem = 0; }

  bool is_free() const { return OpenFile(file, OpenFile::For::Create).lock(Lock::ExclusiveIfFree); }

  std::filesystem::path file = path() / ".lock";
};

}  // namespace

TEST_CASE_FIXTURE(WithoutLocks, "without flock, locks still keep others out, and leave nothing behind") {
  for (const int problem : {ENOLCK, ENOSYS, ENOTSUP}) {
    flock_problem = problem;
    const OpenFile held(file, OpenFile::For::Create);
    REQUIRE(held.lock(Lock::ExclusiveIfFree));
    const OpenFile rival(file, OpenFile::For::Create);
    const int cause = rival.lock(Lock::ExclusiveIfFree) ? 0 : errno;
    CHECK(cause == EWOULDBLOCK);
  }
  {
    const OpenFile reader(file, OpenFile::For::Reading);
    CHECK(reader.lock(Lock::Shared));
    CHECK(OpenFile(file, OpenFile::For::Reading).lock(Lock::Shared));
    CHECK_FALSE(is_free());
  }
  CHECK(is_free());
  CHECK(entries() == 1);
}

TEST_CASE_FIXTURE(WithoutLocks, "without flock, builders of one cache take turns") {
  std::atomic<int> building = 0;
  std::atomic<int> built_alone = 0;
  std::vector<std::jthread> builders(4);
  for (std::jthread& builder : builders) {
    builder = std::jthread([&] {
      const auto lock = lock_for_building(path() / "0123456789abcdef.cache");
      built_alone += lock != nullptr && ++building == 1;
      std::this_thread::sleep_for(std::chrono::milliseconds(10));
      --building;
    });
  }
  builders.clear();
  CHECK(built_alone == 4);
  remove_build_leftovers(path());
  CHECK(entries() == 0);
}

TEST_CASE_FIXTURE(WithoutLocks, "without flock, the lock of a killed process lapses") {
  const pid_t child = fork();
  if (child == 0) {
    const OpenFile held(file, OpenFile::For::Create);
    held.lock(Lock::Exclusive);
    raise(SIGKILL);
  }
  waitpid(child, nullptr, 0);
  CHECK(entries() == 2);
  CHECK(is_free());

  const auto elsewhere = write(".lock@0123456789abcdef-1-0.exclusive", "");
  CHECK_FALSE(is_free());
  last_write_time(elsewhere, last_write_time(elsewhere) - std::chrono::seconds(61));
  CHECK(is_free());
  CHECK(entries() == 1);
}

}  // namespace tarn::test
