#include "system/linux/cgroups.hpp"

#include <algorithm>
#include <charconv>
#include <fstream>
#include <string>
#include <vector>

namespace tarn {
namespace {

namespace fs = std::filesystem;
using Words = std::vector<std::string>;

Words words_of(std::string_view text, std::string_view separators) {
  Words words;
  for (size_t start = 0; start < text.size(); start += words.back().size() + 1) {
    words.emplace_back(text.substr(start, text.find_first_of(separators, start) - start));
  }
  return words;
}

Words lines_in(const fs::path& file) {
  Words lines;
  std::ifstream stream(file);
  for (std::string line; std::getline(stream, line);) lines.push_back(line);
  return lines;
}

/// Negative for anything but a number, such as "max".
int64_t number_in(std::string_view word, int base = 10) {
  int64_t number = -1;
  std::from_chars(word.data(), word.data() + word.size(), number, base);
  return number;
}

/// A word of the first line that starts with `start`.
int64_t number_at(const fs::path& file, size_t position = 0, std::string_view start = {}) {
  for (const std::string& line : lines_in(file)) {
    const Words words = words_of(line, " ");
    if (line.starts_with(start) && position < words.size()) return number_in(words[position]);
  }
  return -1;
}

/// Counts a list such as "0-3,8".
int64_t cores_listed(const fs::path& file) {
  int64_t count = 0;
  for (const std::string& line : lines_in(file)) {
    for (const std::string& range : words_of(line, ",")) {
      const int64_t first = number_in(range);
      const int64_t last = number_in(range.substr(range.find('-') + 1));
      if (first < 0 || last < first || last > INT32_MAX) return 0;
      count += last - first + 1;
    }
  }
  return count;
}

int64_t cores_in_quota(int64_t quota, int64_t period) { return quota > 0 && period > 0 ? (quota - 1) / period + 1 : 0; }

/// mountinfo writes a space in a path as "\040".
fs::path unescaped(std::string path) {
  for (size_t at = path.find('\\'); at != std::string::npos; at = path.find('\\', at + 1)) {
    path.replace(at, 4, 1, static_cast<char>(number_in(path.substr(at + 1, 3), 8)));
  }
  return path;
}

/// Whether a list such as "cpu,cpuacct" has the controller. That of cgroup v2 is empty.
bool lists(const std::string& controllers, const std::string& controller) {
  return ("," + controllers + ",").find("," + controller + ",") != std::string::npos;
}

/// The folders of the process's group and of its visible ancestors, for a controller of v1 or, without one, for v2.
std::vector<fs::path> group_folders(const fs::path& root, const std::string& controller) {
  // A container's own group is here even if mountinfo is absent or names it otherwise.
  std::vector folders{root / "sys/fs/cgroup" / controller};
  fs::path group;
  for (const std::string& line : lines_in(root / "proc/self/cgroup")) {  // ID:CONTROLLERS:PATH
    const Words fields = words_of(line, ":");
    if (fields.size() > 2 && lists(fields[1], controller)) group = line.substr(fields[0].size() + fields[1].size() + 2);
  }
  // ID PARENT DEVICE MOUNTED_GROUP FOLDER ... - TYPE SOURCE CONTROLLERS
  for (const std::string& line : lines_in(root / "proc/self/mountinfo")) {
    const Words fields = words_of(line, " ");
    if (fields.size() < 10) continue;
    const std::string& type = fields[fields.size() - 3];
    if (controller.empty() ? type != "cgroup2" : type != "cgroup" || !lists(fields.back(), controller)) continue;
    const fs::path below = group.lexically_relative(unescaped(fields[3]));
    if (below.empty() || *below.begin() == "..") continue;
    folders.push_back(root / unescaped(fields[4]).relative_path());
    for (const fs::path& name : below) folders.push_back(folders.back() / name);
  }
  return folders;
}

}  // namespace

CgroupLimits read_cgroup_limits(const fs::path& root) {
  CgroupLimits limits;
  const auto lower = [](int64_t& limit, int64_t to) { limit = to > 0 ? std::min(limit, to) : limit; };
  for (const fs::path& group : group_folders(root, "")) {
    lower(limits.cores, cores_in_quota(number_at(group / "cpu.max"), number_at(group / "cpu.max", 1)));
    lower(limits.cores, cores_listed(group / "cpuset.cpus.effective"));
    lower(limits.memory_bytes, number_at(group / "memory.max"));
  }
  for (const fs::path& group : group_folders(root, "cpu")) {
    lower(limits.cores, cores_in_quota(number_at(group / "cpu.cfs_quota_us"), number_at(group / "cpu.cfs_period_us")));
  }
  for (const fs::path& group : group_folders(root, "cpuset")) lower(limits.cores, cores_listed(group / "cpuset.cpus"));
  for (const fs::path& group : group_folders(root, "memory")) {
    lower(limits.memory_bytes, number_at(group / "memory.limit_in_bytes"));
    // This one also covers the ancestors that a container cannot see.
    lower(limits.memory_bytes, number_at(group / "memory.stat", 1, "hierarchical_memory_limit "));
  }
  return limits;
}

const CgroupLimits& cgroup_limits() {
  static const CgroupLimits limits = read_cgroup_limits("/");
  return limits;
}

}  // namespace tarn
