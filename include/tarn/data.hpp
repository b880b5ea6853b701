#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "tarn/model_file.hpp"

namespace tarn {

/// Labelled samples that can be read in any order, and from several threads at once.
class Dataset {
 public:
  virtual ~Dataset() = default;

  virtual int64_t size() const = 0;
  /// One sample's shape, channels first.
  virtual Shape sample_shape() const = 0;
  /// Writes a sample's raw values, channels first. Image bytes are scaled to [0, 1].
  virtual void read(int64_t index, std::span<float> values) const = 0;
  /// A sample's class, from 0.
  virtual int64_t label(int64_t index) const = 0;
  /// For regression, how many numbers a sample's target has; `label` is then not used. 0 for classes.
  virtual int64_t target_size() const { return 0; }
  /// Writes those numbers.
  virtual void read_target(int64_t /*index*/, std::span<float> /*target*/) const {}
  /// Where a sample's label comes from, for errors.
  virtual std::string place_of(int64_t index) const { return "sample " + std::to_string(index); }
};

/// Samples in memory: `[N, ...]` values, of which uint8 are scaled to [0, 1], and `[N]` whole-number labels.
std::shared_ptr<Dataset> make_dataset(Array samples, const Array& labels, std::string label_source = "labels");

/// What to train and test on.
struct Data {
  std::shared_ptr<const Dataset> train{};
  /// May be null.
  std::shared_ptr<const Dataset> test{};
  Normalization normalization{};
  std::vector<std::string> class_names{};
  /// The `[data]` table to keep in the model file.
  Setting settings{};
  /// What the user should know about the loading, a line each.
  std::vector<std::string> notes{};
};

/// The mean and deviation of each channel.
Normalization measure_normalization(const Dataset& dataset);

/// Reads the MNIST-style files, plain or gzipped, in `folder`, and measures the training set's normalisation.
Data load_idx(const std::filesystem::path& folder);

/// The `[data]` table.
struct DataOptions {
  std::string format = "idx";
  std::filesystem::path path{};
  std::vector<double> mean{};
  std::vector<double> std{};
  std::vector<std::string> classes{};

  void declare(Schema& schema);
};

/// Reads the data that a configuration's `[data]` table names.
Data load_data(const Setting& config);
/// Reads only its test set.
std::shared_ptr<const Dataset> load_test_set(const Setting& config);

}  // namespace tarn
