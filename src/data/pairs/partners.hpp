#pragma once

#include "data/cache.hpp"

namespace tarn {

struct Partners {
  std::filesystem::path input;
  /// Empty if there are no targets.
  std::filesystem::path target;
};

/// Finds each input's target by the stem of its name, in any letter case and perhaps with a suffix such as "_mask".
/// Each path is a folder or one file. Files without a partner go to `bad`.
std::vector<Partners> find_partners(const std::filesystem::path& inputs, const std::filesystem::path& targets,
                                    BadItems& bad);

/// The same among given files. An input may stay without a target.
std::vector<Partners> match_partners(const std::vector<std::filesystem::path>& input_files,
                                     const std::filesystem::path& inputs,
                                     const std::vector<std::filesystem::path>& target_files,
                                     const std::filesystem::path& targets, BadItems& bad);

/// Whether a file lies in or below a folder, through whatever links lead to that.
bool is_inside(const std::filesystem::path& file, const std::filesystem::path& folder);

}  // namespace tarn
