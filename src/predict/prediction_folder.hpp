#pragma once

#include "data/images/image.hpp"

namespace tarn {

/// The folder that takes the images that a model predicts. A hidden list in it has a hash of each, so that a later
/// prediction replaces only an earlier one that nobody has changed.
class PredictionFolder {
 public:
  /// Gives each file among `paths` its place below `out`. Throws if two would share one, or if a prediction could
  /// replace any other file.
  PredictionFolder(const std::vector<std::filesystem::path>& paths, std::filesystem::path out);

  const std::vector<std::filesystem::path>& inputs() const { return inputs_; }
  /// Writes the prediction for an input in that one's form, and returns the file. `axes` are the model's.
  std::filesystem::path write(size_t position, const ImageFile& input, const Image& prediction, int axes) const;

 private:
  void check_replaces_only_predictions() const;

  std::filesystem::path out_;
  std::vector<std::filesystem::path> inputs_;
  /// Without their extensions, which may depend on the predictions.
  std::vector<std::filesystem::path> stems_;
};

}  // namespace tarn
