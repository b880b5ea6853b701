#pragma once

#include "data/images/image.hpp"
#include "data/readers.hpp"
#include "system/paths.hpp"

namespace tarn {

/// An example with an input of any size, which may be read only when it is asked for.
struct LazyExample {
  SpatialSize size;
  std::string place;
  std::function<Example()> get;
  uint64_t identity;
  std::string group{};
};

std::shared_ptr<Dataset> as_dataset(std::vector<LazyExample> examples, const Shape& shape, Sizing sizing);

/// How many times as wide as its input a target is. Throws unless the height agrees, as must the planes of a volume.
/// `axes` are the model's.
int64_t scale_of(const Image& input, const Image& target, int axes);

/// Throws unless a mask has the size of its input.
void check_mask_size(const Image& mask, const Image& input, const PairedFiles& files);

/// Reads inputs of any sizes, each with its target in another file.
class PairReader : public SplitReader {
 public:
  PairReader(const DataOptions& given, const TargetHints& hints);

  std::shared_ptr<Dataset> read_training() override;
  bool find_test() override { return test_files().has_value(); }
  std::shared_ptr<Dataset> read_test() override;

 protected:
  /// Adds the images that it reads to `units`.
  using ReadPair = std::function<Example(const PairedFiles& files, UnitSurvey& units)>;

  static Image read_scaled(const std::filesystem::path& file, const Preprocessing& options, int64_t channels,
                           UnitSurvey& units) {
    return units.add_and_scale(read_image_file(file, options, channels).image, path_text(file), options);
  }

  /// For targets from which no inputs can be made.
  void refuse_made_inputs() const;

  virtual bool needs_targets() const { return true; }
  virtual UnpairedFiles list_files(const std::filesystem::path& inputs, const std::filesystem::path& targets) const {
    return list_image_pairs(inputs, targets);
  }
  /// Whether any of the inputs has a target. A competition's test split has none.
  virtual bool has_targets(const UnpairedFiles& files) const;
  /// Inputs without a target go to `bad`.
  virtual std::vector<PairedFiles> pair_files(const UnpairedFiles& files, BadItems& bad);
  /// Looks at all files if it has to, and returns how to read a pair. That must not refer to the reader.
  virtual ReadPair prepare(std::vector<PairedFiles>& files, bool for_training, BadItems& bad) = 0;
  /// For a signal whose rows have groups: the first row of each, and its name.
  virtual std::vector<std::pair<int64_t, std::string>> groups_along(const PairedFiles& /*own*/) const { return {{}}; }
  /// Called when each pair has been read once.
  virtual void finish_split(const UnitSurvey& /*units*/, bool /*for_training*/) {}

  /// The files that `data.test_path` and `data.test_targets` name, or else the data set's own test split.
  const std::optional<UnpairedFiles>& test_files();
  /// A letterbox is made at once, so that no more of an image is kept than the model sees.
  static Example sized(Example example, const Preprocessing& options, Sizing sizing);

  const TargetHints hints_;

 private:
  /// The wanted split, or all files if they have none; then there is no test split.
  std::optional<UnpairedFiles> find_split(const std::filesystem::path& inputs, const std::filesystem::path& targets,
                                          std::string_view key, Split split);
  /// Adds a signal in pieces, which can be held out: one for each of its groups, or else `data.stretches`.
  bool add_stretches(const PairedFiles& own, const Example& whole, int64_t files, std::vector<LazyExample>& entries);
  std::shared_ptr<Dataset> read_split(const UnpairedFiles& unpaired, bool for_training);

  std::optional<UnpairedFiles> test_files_;
  bool has_looked_for_test_ = false;

  /// The bytes that may still be kept.
  double room_;
};

/// For tables with a row for each step in time, and its label.
std::unique_ptr<SplitReader> signal_reader(const DataOptions& request, const TargetHints& hints);

/// What the pixels of a mask tell of the objects whose outlines it is made from.
enum class Painted : uint8_t { Classes, Objects };

/// For images with outlines, in YOLO's, COCO's, LabelMe's or CVAT's files.
std::unique_ptr<SplitReader> outline_reader(const DataOptions& request, const TargetHints& hints, Painted painted);
/// For images with boxes, in those or in VOC's.
std::unique_ptr<SplitReader> box_reader(const DataOptions& request, const TargetHints& hints);
/// For images with points, in those or in DeepLabCut's.
std::unique_ptr<SplitReader> keypoint_reader(const DataOptions& request, const TargetHints& hints);

}  // namespace tarn
