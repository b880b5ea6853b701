#pragma once

#include <map>

#include "data/readers.hpp"

namespace tarn {

/// The split that a path names, by its folders or else by its file's name.
SplitName split_named_in(const std::filesystem::path& relative);

/// The training, validation and test splits that a data set gives its files.
class OwnSplits {
 public:
  /// None.
  OwnSplits() = default;
  /// From the names of the files below `root` and of their folders, or else from lists such as train.txt beside
  /// them. `stated` goes before both. There are none unless most files have one, and not all are for training.
  OwnSplits(const std::vector<std::filesystem::path>& files, const std::filesystem::path& root,
            std::map<std::filesystem::path, SplitName> stated = {});

  explicit operator bool() const { return !splits_.empty(); }
  SplitName of(const std::filesystem::path& file) const;
  bool has(SplitName split) const;
  /// Says how many of the files are used, and where the first is.
  std::string note(SplitName split) const;

 private:
  std::map<std::filesystem::path, SplitName> splits_;
  size_t files_ = 0;
};

}  // namespace tarn
