#pragma once

#include <set>

#include "data/images/image.hpp"
#include "data/values/kind.hpp"

namespace tarn {

/// The folder that takes the images that a model predicts, and their table. A hidden list in it has a hash of each
/// file, so that a later prediction replaces only an earlier one that nobody has changed.
class PredictionFolder {
 public:
  /// Gives each file among `paths` its place below `out`. Throws if two would share one, or if a prediction could
  /// replace any other file.
  PredictionFolder(const std::vector<std::filesystem::path>& paths, std::filesystem::path out,
                   const Preprocessing& options);

  const std::vector<std::filesystem::path>& inputs() const { return inputs_; }
  /// Writes the prediction for an input in that one's form, and returns the file. `axes` are the model's.
  std::filesystem::path write(size_t position, const ImageFile& input, const Image& prediction, int axes,
                              bool is_mask) const;
  /// Takes a header and an input's rows, in place of those that an earlier table has for it. The first call throws if
  /// the table would replace any other file.
  void add_rows(size_t position, const TextRows& table);
  /// Unless no rows were added.
  void write_table() const;

 private:
  bool is_prediction(const std::filesystem::path& file) const;
  void check_replaces_only_predictions() const;
  void read_earlier_table();

  std::filesystem::path out_;
  std::vector<std::filesystem::path> inputs_;
  /// Without their extensions, which may depend on the predictions.
  std::vector<std::filesystem::path> stems_;
  /// The lines of the hidden list, as it was found.
  std::set<std::string> listed_;
  /// The table as text: its header, and the rows of each file.
  std::string header_;
  std::map<std::string, std::string> rows_;
};

}  // namespace tarn
