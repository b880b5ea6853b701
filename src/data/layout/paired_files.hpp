#pragma once

#include <filesystem>

#include "data/bad_items.hpp"

namespace tarn {

struct PairedFiles {
  std::filesystem::path input;
  /// Empty if there are no targets.
  std::filesystem::path target;
};

/// The inputs and the targets of a data set, or of one of its splits, before they are paired.
struct UnpairedFiles {
  /// The folders or files that the data's keys name. `targets` may be empty.
  std::filesystem::path inputs;
  std::filesystem::path targets;
  std::vector<std::filesystem::path> input_files{};
  std::vector<std::filesystem::path> target_files{};
  /// Whether some targets are for the inputs of other splits, so that one without an input is no fault.
  bool has_other_splits = false;
};

/// Lists images and arrays. Where inputs and targets share a folder, their names tell them apart.
UnpairedFiles list_image_pairs(const std::filesystem::path& inputs, const std::filesystem::path& targets);

/// Finds each input's target by the stem of its name, in any letter case, and without what all names of one side
/// start or end with. An input may stay without a target. Targets without an input go to `bad`.
std::vector<PairedFiles> match_files(const UnpairedFiles& files, BadItems& bad);

/// Whether a file lies in or below a folder, through whatever links lead to that.
bool is_inside(const std::filesystem::path& file, const std::filesystem::path& folder);

}  // namespace tarn
