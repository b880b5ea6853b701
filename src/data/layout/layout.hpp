#pragma once

#include <map>

#include "data/bad_items.hpp"
#include "tarn/data.hpp"

/// This folder infers how a data set is laid out: its format, its splits, which files belong together, and the header
/// and columns of its tables. Each choice that could surprise gets a note with its reason.
namespace tarn {

struct ReadRequest;

enum class Split : uint8_t { Train, Test };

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

/// Which split a name such as "train", "X_test" or "val.csv" stands for.
enum class SplitName : uint8_t { None, Train, Validation, Test };
SplitName split_named(std::string_view word);
/// Which split a longer name such as "seg_train", "TestSet" or "val2017" suggests.
SplitName split_hinted(std::string_view name);
/// The lower-case words of a name, as split at all but letters and digits.
std::vector<std::string> words_of(std::string_view name);

struct NamedSplit {
  SplitName split;
  /// Counts only if no candidate is the training `split`. Beside train.csv, eval_results.csv is not test data.
  SplitName hinted;
  std::string name;
};
/// The position of the candidate to read for `request.split`. Validation data goes before test data.
std::optional<size_t> choose_split(const std::vector<NamedSplit>& candidates, const ReadRequest& request);

/// The folder that holds the class folders of the wanted split; nothing if the test split is asked for and absent.
std::optional<std::filesystem::path> find_class_root(const ReadRequest& request);

/// The split that a file's folders below `root` suggest, or else its name.
SplitName split_below(const std::filesystem::path& root, const std::filesystem::path& file);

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

/// Whether a file is named as those with a line for each of YOLO's classes are.
bool lists_names(const std::filesystem::path& file);
/// Whether it could hold the boxes or outlines of images, by its name.
bool is_annotation_file(const std::filesystem::path& file);
/// Whether the first few lines of a file, which may be very large, hold a text.
bool starts_with_mark(const std::filesystem::path& file, std::string_view mark);
/// Whether such a file is for one image, as VOC's, YOLO's and LabelMe's are.
bool is_for_one_image(const std::filesystem::path& file);
/// Whether the targets that `[data]` names are such files, and not images.
bool has_annotated_targets(const DataOptions& request);

/// Finds each input's target by the stem of its name, in any letter case, and without what all names of one side
/// start or end with. An input may stay without a target. Targets without an input go to `bad`.
std::vector<PairedFiles> match_files(const UnpairedFiles& files, BadItems& bad);

/// Whether a file lies in or below a folder, through whatever links lead to that.
bool is_inside(const std::filesystem::path& file, const std::filesystem::path& folder);

}  // namespace tarn
