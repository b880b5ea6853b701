// Control groups, on made-up /proc and /sys trees.

#include "system/linux/cgroups.hpp"
#include "support/helpers.hpp"
#include "system/memory.hpp"
#include "system/process.hpp"

namespace tarn::test {
namespace {

struct Machine : TemporaryFolder {
  void mount(const std::string& group, const std::string& folder, const std::string& type_and_options) {
    mounts += "36 27 0:32 " + group + " " + folder + " rw,relatime shared:9 - " + type_and_options + "\n";
    write("proc/self/mountinfo", mounts);
  }
  void set(const std::string& file, const std::string& value) const { write("sys/fs/cgroup/" + file, value + "\n"); }
  int64_t cores() const { return read_cgroup_limits(path()).cores; }
  int64_t memory() const { return read_cgroup_limits(path()).memory_bytes; }

  std::string mounts = "22 1 8:1 / / rw - ext4 /dev/sda1 rw\n";
};

}  // namespace

TEST_CASE_FIXTURE(Machine, "a container of cgroup v2 has its quota, rounded up, also without /proc") {
  CHECK(cores() == INT64_MAX);
  CHECK(memory() == INT64_MAX);
  for (const auto& [quota, expected] : {std::pair<std::string, int64_t>{"200000 100000", 2},
                                        {"150000 100000", 2},
                                        {"1000 100000", 1},
                                        {"200000 50000", 4},
                                        {"max 100000", INT64_MAX},
                                        {"200000 0", INT64_MAX},
                                        {"", INT64_MAX}}) {
    set("cpu.max", quota);
    CHECK(cores() == expected);
  }
  set("cpuset.cpus.effective", "0-3,8,10-11");
  CHECK(cores() == 7);
}

TEST_CASE_FIXTURE(Machine, "the lowest limit among nested groups counts, and a sibling's does not") {
  write("proc/self/cgroup", "0::/pods/pod:1/job\n");
  mount("/", "/sys/fs/cgroup/all\\040groups", "cgroup2 cgroup2 rw");
  set("all groups/pods/cpu.max", "800000 100000");
  set("all groups/pods/memory.max", "4000");
  set("all groups/pods/pod:1/cpu.max", "300000 100000");
  set("all groups/pods/pod:1/job/cpu.max", "max 100000");
  set("all groups/pods/pod:1/job/memory.max", "9000");
  set("all groups/pods/other/cpu.max", "100000 100000");
  CHECK(cores() == 3);
  CHECK(memory() == 4000);
}

TEST_CASE_FIXTURE(Machine, "each controller of cgroup v1 has its own group and mount") {
  write("proc/self/cgroup", "5:cpuset:/pinned\n4:memory:/slurm/job/step\n2:cpu,cpuacct:/batch/job\n0::/\n");
  mount("/", "/sys/fs/cgroup/cpuset", "cgroup cgroup rw,cpuset");
  mount("/", "/sys/fs/cgroup/cpu,cpuacct", "cgroup cgroup rw,cpu,cpuacct");
  mount("/", "/sys/fs/cgroup/memory", "cgroup cgroup rw,memory");
  set("cpu,cpuacct/batch/job/cpu.cfs_quota_us", "-1");
  set("cpu,cpuacct/batch/job/cpu.cfs_period_us", "100000");
  set("cpuset/pinned/cpuset.cpus", "0-15");
  CHECK(cores() == 16);
  set("cpu,cpuacct/batch/cpu.cfs_quota_us", "400000");
  set("cpu,cpuacct/batch/cpu.cfs_period_us", "100000");
  CHECK(cores() == 4);
  set("memory/slurm/job/step/memory.limit_in_bytes", "9223372036854771712");
  set("memory/slurm/job/memory.limit_in_bytes", "5000000000");
  CHECK(memory() == 5'000'000'000);
}

TEST_CASE_FIXTURE(Machine, "a container's mount starts at its own group") {
  write("proc/self/cgroup", "4:memory:/docker/abc/inner\n");
  mount("/docker/abc", "/sys/fs/cgroup/memory", "cgroup cgroup ro,memory");
  mount("/docker/ab", "/sys/fs/cgroup/neighbour", "cgroup cgroup ro,memory");
  set("neighbour/memory.limit_in_bytes", "1");
  set("memory/docker/memory.limit_in_bytes", "2");
  set("memory/memory.limit_in_bytes", "900");
  CHECK(memory() == 900);
  set("memory/inner/memory.limit_in_bytes", "800");
  CHECK(memory() == 800);
  set("memory/memory.stat", "cache 5\nhierarchical_memory_limit 700\nhierarchical_memsw_limit 3");
  CHECK(memory() == 700);
  write("proc/self/cgroup", "4:memory:/\n");
  CHECK(memory() == 700);
}

TEST_CASE("the process keeps within its groups, and shares their cores with others") {
  CHECK(host_memory_limit() <= static_cast<size_t>(cgroup_limits().memory_bytes));
  CHECK(usable_cores() <= cgroup_limits().cores);
  CHECK(usable_cores(1 << 20) == 1);
}

}  // namespace tarn::test
