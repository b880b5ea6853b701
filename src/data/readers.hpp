#pragma once

#include <optional>

#include "data/folders.hpp"
#include "data/layout/layout.hpp"
#include "data/raw_dataset.hpp"
#include "system/paths.hpp"

namespace tarn {

/// What a configuration's task, model and loss say about the targets that they expect.
struct TargetHints {
  enum class Loss : uint8_t { Unknown, CrossEntropy, Mse, Bce };

  /// 0 if not known.
  int64_t outputs = 0;
  Loss loss = Loss::Unknown;
  /// Whether a sample may have any number of classes.
  bool multilabel = false;
  /// Whether the labels are numbers to predict. If nothing says so, the labels decide.
  std::optional<bool> regression{};
  Sizing sizing = Sizing::Resize;
  /// The class that the loss leaves out.
  std::optional<int64_t> ignored{};
  /// Whether the model names the normalisation, to undo it.
  bool undoes_normalization = false;
  /// Whether images are padded for regression, since `data.resize` is not given.
  bool may_pad = false;

  /// One output stands for two classes.
  int64_t classes() const { return outputs == 1 ? 2 : outputs; }
  bool wants_one_number() const { return loss == Loss::Mse && outputs == 1; }
};

/// A configuration's `[data]` table, with what its other tables imply.
DataOptions read_data_options(const Setting& config);
/// The bytes of decoded data that `data.memory` lets a run keep.
double memory_for_data(std::optional<double> gigabytes);

struct ReadRequest {
  const DataOptions& asked;
  const Layout& layout;
  const Preprocessing& options;
  TargetHints hints;
  /// Data that is not divided is all `Train`.
  Split split;
  /// For what a user should know of how the files were understood.
  std::vector<std::string>& notes;
  /// Whether the samples are for training, and not to be made to agree with those that were.
  bool for_training = false;
};

/// Each reads one split of the layout. It gives nothing if the test split is asked for and absent.
std::optional<RawDataset> read_idx(const ReadRequest& request);
std::optional<RawDataset> read_cifar(const ReadRequest& request);
std::optional<RawDataset> read_csv(const ReadRequest& request);
std::optional<RawDataset> read_arrays(const ReadRequest& request);
std::optional<RawDataset> read_class_folders(const ReadRequest& request);
/// The files that the table `layout.targets` lists, with its labels.
std::optional<RawDataset> read_listed_files(const ReadRequest& request);

struct ListedLabels {
  bool has_several = false;
  /// Whether they are more likely measurements than classes.
  bool are_numbers = false;
  /// Whether each is the name of its file's folder.
  bool repeats_folders = false;
  /// Why the labels cannot be told, if they cannot.
  std::string doubt{};
};

/// What the table `asked.targets` says of the files, which are not opened. Nothing if it names none of them.
std::optional<ListedLabels> survey_listed_files(const DataOptions& asked);

/// Reads the splits of one kind of data. What the training data decides, such as the classes and the scale, it writes
/// into `options`. The test data is read with those, and so is all that the trained model is given later.
class SplitReader {
 public:
  explicit SplitReader(const DataOptions& given) : request(given), options(given) {}
  virtual ~SplitReader() = default;

  virtual std::shared_ptr<Dataset> read_training() = 0;
  /// Whether there is test data apart from the training data.
  virtual bool find_test() = 0;
  /// Reads the test data. If there is none, it reads the training files as a trained model is given them.
  virtual std::shared_ptr<Dataset> read_test() = 0;
  /// Has the last word on the normalisation.
  virtual void adjust(Normalization& /*normalization*/) const {}

  /// What the user wrote.
  const DataOptions request;
  Preprocessing options;
  /// Takes the notes and the count of skipped samples.
  Data data;
  /// Whether the samples are images or recordings, whose files state their units.
  bool reads_media = true;
};

/// For samples of one shape, each with a label or some numbers.
std::unique_ptr<SplitReader> sample_reader(const DataOptions& request, const TargetHints& hints);

enum class WantedSplits : uint8_t { All, TestOnly };

/// Reads the splits, holds samples out if need be, and measures the normalisation.
Data load_splits(SplitReader& reader, WantedSplits wanted);

/// An array in a .npy, .npz or safetensors file, which stays mapped or in memory.
struct NamedArray {
  std::filesystem::path file;
  /// Empty in a .npy file.
  std::string tensor;
  ArrayView view;
  /// Whether it is the second of a pair without names.
  bool follows_samples = false;

  std::string place() const { return tensor.empty() ? path_text(file) : path_text(file) + ": \"" + tensor + '"'; }
  /// Whether `options.label` names it, or its place marks it as the labels.
  bool is_chosen_label(const Preprocessing& options) const;
  /// Whether it is named as labels are.
  bool is_labels() const;
};
/// The arrays of a file, but for those in `options.ignore`.
std::vector<NamedArray> map_arrays(const std::filesystem::path& file, const Preprocessing& options);
/// Throws if an array holds NaN or infinity.
void check_finite(const NamedArray& array);

}  // namespace tarn
