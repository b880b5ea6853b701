#pragma once

#include "data/values/kind.hpp"

/// What a folder that nobody has described could be trained for.
namespace tarn {

enum class Medium : uint8_t { Images, Sounds, Signals, Rows };

/// One way to read a folder.
struct Reading {
  enum class Fit : uint8_t {
    Plain,
    /// It is offered, but never taken unless it is asked for.
    Doubtful,
    /// It is not even offered.
    Possible,
  };

  /// That of the targets.
  const ValueKind* kind;
  Medium medium;
  /// The paths and other keys of `[data]`.
  Setting data;
  /// What shows it, to follow "because".
  std::string reason;
  Fit fit = Fit::Plain;
  /// A setting that the user would have to add, as for `--set`.
  std::string needs{};
  /// The shape of a usual sample, if it is known.
  std::vector<int64_t> shape{};
  int64_t samples = 0;
  double objects_per_image = 0;
};

struct FolderSurvey {
  /// Such as "290 images and 290 .xml files".
  std::string contents;
  std::vector<std::string> images;
  /// Empty if nothing can be made of it.
  std::vector<Reading> readings;
  /// The folder of a test split that lies beside one for validation, if there is one.
  std::filesystem::path spare{};
};

/// Whether a path is a folder or a file of data, and not a configuration.
bool is_data_path(const std::filesystem::path& path);

/// Takes a folder, a table, or Ultralytics' data.yaml. It opens only a few of the images. `given` is the user's
/// `[data]`.
FolderSurvey survey_folder(const std::filesystem::path& path, const Setting& given);

}  // namespace tarn
