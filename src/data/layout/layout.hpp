#pragma once

#include "tarn/data.hpp"

/// This folder infers how a data set is laid out: its format, its splits, which files belong together, and the header
/// and columns of its tables. Each choice that could surprise gets a note with its reason.
namespace tarn {

/// Where samples of one shape lie.
struct Layout {
  /// A value of `data.format` other than "auto".
  std::string format;
  std::filesystem::path path;
  /// A table of labels, or an array of them.
  std::filesystem::path targets{};
  std::filesystem::path labels_path{};
};

Layout training_layout(const DataOptions& request);
/// Nothing unless the request names test data. `trained` is the format of the training data, or "auto".
std::optional<Layout> test_layout(const DataOptions& request, const std::string& trained);

/// The format that a file's name stands for, or nothing.
std::string_view format_of_file(const std::filesystem::path& file);

}  // namespace tarn
