#pragma once

#include <algorithm>
#include <array>
#include <filesystem>
#include <map>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "system/paths.hpp"

namespace tarn {

/// For a quick look at data. Readers tell it of all files and faults, and open only some of the files.
struct Glance {
  struct Part {
    std::vector<std::string> files;
    /// Empty if it takes opening the files to count their classes.
    std::map<std::string, int64_t> counts;
  };

  /// Every how many files one is opened, so that they stay within `most`, and within what reads in a second or two.
  static size_t stride(size_t files, size_t bytes, size_t most) {
    constexpr size_t kMostBytes = 60'000'000;
    constexpr size_t kFewest = 24;
    return std::max<size_t>(
        {(files + most - 1) / most, std::min((bytes + kMostBytes - 1) / kMostBytes, files / kFewest), 1});
  }
  /// Samples of one shape are all held at that shape.
  static constexpr size_t kMostSamples = 400;
  static constexpr size_t kMostPairs = 1500;

  void add(const std::filesystem::path& file) { parts[is_test ? 1 : 0].files.push_back(path_text(file)); }
  void count(std::span<const std::string> classes) {
    for (const std::string& name : classes) ++parts[is_test ? 1 : 0].counts[name];
  }

  /// The training and the test data, and which is being read.
  std::array<Part, 2> parts;
  bool is_test = false;
  /// Every how many inputs one was read with its target.
  size_t pair_stride = 1;
  std::set<std::string> faults;
};

}  // namespace tarn
