#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "tarn/example.hpp"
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
  /// The targets of any kinds, and the "input" if that has a size of its own, of which `read` then gives a part. By
  /// default it is the class or those numbers, as "target".
  virtual Example example(int64_t index) const;
  /// Where a sample's label comes from, for errors.
  virtual std::string place_of(int64_t index) const { return "sample " + std::to_string(index); }

  /// How many crops an epoch takes from a sample.
  virtual int64_t crops(int64_t /*index*/) const { return 1; }
  /// Whether a sample is the same at every read. What frozen layers make of it can then be kept.
  virtual bool is_fixed() const { return false; }
  /// What a sample is known by when some are held out, such as a hash of its file. With 0, its values stand for it.
  virtual uint64_t identity(int64_t /*index*/) const { return 0; }
  /// Samples with the same group, such as a patient, stay on one side of a split. Empty for none.
  virtual std::string group(int64_t /*index*/) const { return {}; }
};

/// Samples in memory: `[N, ...]` values, of which uint8 are scaled to [0, 1], and `[N]` whole-number labels or
/// `[N, ...]` floating-point targets.
std::shared_ptr<Dataset> make_dataset(Array samples, const Array& labels, std::string label_source = "labels");

/// Numbers in the caller's memory, such as a mapped file. They are converted as they are read.
struct BorrowedArray {
  /// It keeps them alive, and points to the first.
  std::shared_ptr<const void> values;
  /// As NumPy writes it, such as "<f4" or "|u1".
  std::string type;
  std::vector<int64_t> sizes;
  /// For each axis, in bytes.
  std::vector<int64_t> strides;
  /// The factor of each number.
  float scale = 1;
};

/// The same without a copy. With `regression`, the labels are targets.
std::shared_ptr<Dataset> make_dataset(const BorrowedArray& samples, const BorrowedArray& labels, bool regression,
                                      std::string label_source = "labels");

/// The same with any number of targets, for a loss or a step of your own. The samples are named "input", and a batch
/// has each array under its name: as int32 if it holds whole numbers, and otherwise as float32.
std::shared_ptr<Dataset> make_dataset(NamedArrays arrays);

/// Examples in memory, each with an "input" image of any size and a target that lies in it. `shape` is the model's
/// input, and `sizing` the task's.
std::shared_ptr<Dataset> make_dataset(std::vector<Example> examples, const Shape& shape, Sizing sizing = Sizing::Crop);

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
  /// The images and rows that `data.skip_bad` left out.
  int64_t skipped = 0;
  /// The name of a Task. If empty, it is the one that takes such targets.
  std::string task{};
  /// The keys of `[data]` that came from an earlier run and not from the configuration. A checkpoint keeps them.
  Setting inherited{};
};

/// The mean and deviation of each channel.
Normalization measure_normalization(const Dataset& dataset);

/// Reads the MNIST-style files, plain or gzipped, in `folder`, and measures the training set's normalisation.
Data load_idx(const std::filesystem::path& folder);

/// A column of a table, or an array of a safetensors or .npz file.
struct Column {
  std::string name{};
  /// Used if there is no name: from 0, or from -1 for the last.
  int64_t position = 0;
};

void decode(const Setting& setting, Column& column);
Setting encode(const Column& column);

/// The `[data]` table; docs/reference/data.md explains it.
struct DataOptions {
  std::string format = "auto";
  std::filesystem::path path{};
  std::filesystem::path test_path{};
  /// One sample's shape. A configuration takes it from `model.input`.
  std::vector<int64_t> shape{};
  double validation = 0.1;
  std::optional<int64_t> seed{};
  std::optional<int64_t> split_of{};
  std::string split_hash{};
  std::vector<double> mean{};
  std::vector<double> std{};
  std::vector<std::string> classes{};
  bool skip_bad = false;
  std::filesystem::path cache{};

  // Images
  std::string resize = "crop";
  double crop_fraction = 1;
  std::string interpolation = "bilinear";
  std::string alpha = "white";

  // Tables and arrays
  std::optional<bool> regression{};
  std::optional<bool> pixels{};
  std::vector<Column> label{};
  std::vector<Column> ignore{};
  std::vector<std::string> columns{};
  std::optional<bool> header{};
  std::string separator{};
  std::string decimal{};
  std::filesystem::path labels_path{};
  std::filesystem::path test_labels_path{};

  // CIFAR-100
  bool coarse = false;

  /// For tables, and for arrays that fit `shape` in either order.
  std::optional<bool> channels_last{};
  /// The label that stands for each class, where labels are numbers but not positions from 0.
  std::vector<int64_t> label_numbers{};

  // Written by training
  std::optional<int64_t> label_position{};
  std::vector<double> trained_range{};

  // Targets in files of their own
  std::filesystem::path targets{};
  std::filesystem::path test_targets{};
  double noise = 0;
  int64_t downscale = 1;
  std::vector<std::string> colors{};
  std::optional<int64_t> target_channels{};
  std::optional<double> memory{};

  /// For recordings, in Hz.
  int64_t sample_rate = 0;
  /// For a model whose input has the words "height" and "width".
  int64_t side = 320;
  std::string split = "identity";
  /// The identities of the samples that the weights have been trained on, which are never tested on.
  std::string trained_on{};
  std::optional<double> white{};
  std::vector<std::string> units{};
  std::string resampling = "high";
  std::string excerpt = "typical";
  std::string unlabelled{};
  /// A column, "folder", or a pattern for the files' paths such as "{patient}_*".
  std::string groups{};
  int64_t stretches = 0;

  void declare(Schema& schema);
};

/// Reads data, and holds out a part of it for testing if it has none.
Data load_data(const DataOptions& options);
/// Reads the data that a configuration's `[data]` table names, for its `task` and in the shape of its `model.input`.
Data load_data(const Setting& config);
/// Reads only its test set. `train` is null, and the normalisation is not measured.
Data load_test_data(const Setting& config);

/// Whether a configuration's model has a word, such as "classes", in place of a number that follows from the data.
bool follows_data(const Setting& config);
/// The configuration with those numbers.
Setting sized_for(const Setting& config, const Data& data);

}  // namespace tarn
