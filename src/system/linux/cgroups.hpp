#pragma once

#include <cstdint>
#include <filesystem>

namespace tarn {

/// The lowest limits among a process's control groups and their ancestors, which all processes in a group share.
struct CgroupLimits {
  /// The CPU quota, rounded up, or the size of the cpuset.
  int64_t cores = INT64_MAX;
  int64_t memory_bytes = INT64_MAX;
};

/// Reads cgroup v1 and v2 through the `proc` and `sys` under `root`. What is absent or unreadable sets no limit.
CgroupLimits read_cgroup_limits(const std::filesystem::path& root);

/// This process's, as they were at the first call.
const CgroupLimits& cgroup_limits();

}  // namespace tarn
