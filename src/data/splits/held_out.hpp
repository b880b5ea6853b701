#pragma once

#include "tarn/data.hpp"

/// Holding samples out, for data that has no test split of its own.
namespace tarn {

/// What samples are known by, wherever they lie and whatever lies beside them.
using Identities = std::vector<uint64_t>;

/// A hash of the file's bytes.
uint64_t identity_of_file(const std::filesystem::path& file);
/// Each sample's `Dataset::identity`, or else a hash of its values.
Identities identities_of(const Dataset& dataset);

/// To and from the form of `data.trained_on`. Both sort them.
std::string identities_text(Identities identities);
Identities parse_identities(std::string_view text);

struct Holdout {
  /// The share of each class.
  double validation = 0.1;
  int64_t seed = 0;
  bool by_position = false;
  /// As `data.trained_on`. These samples, and their near copies, stay in training.
  std::string trained_on{};
  /// 0 if their number is not known.
  int64_t classes = 0;
  /// As `data.groups`.
  std::string groups{};
};

struct SplitData {
  std::shared_ptr<const Dataset> train;
  /// Null if no sample can be held out.
  std::shared_ptr<const Dataset> held_out;
  /// The value of `data.split_hash`, by which the same split is recognised later.
  std::string hash{};
  /// How many samples are near copies of an earlier one.
  int64_t copies = 0;
};

/// Both splits keep their order.
SplitData split_dataset(const std::shared_ptr<const Dataset>& all, const Holdout& options);

/// The samples that are neither among `trained_on` nor near copies of those, nor in their groups. Null if there are
/// none.
std::shared_ptr<const Dataset> untrained_samples(std::shared_ptr<const Dataset> all, const Holdout& options);

/// Whether `data.groups` names a column of a table.
bool is_group_column(const std::string& groups);
/// A sample's group by that key, or else its own. Throws if the key gives it none.
std::string group_of(const Dataset& dataset, int64_t index, const std::string& groups);
/// Throws if a group has samples in both.
void check_groups_stay_apart(const Dataset& train, const Dataset& test, const std::string& groups);

/// A sample's class. All samples of a data set without classes are in one stratum.
inline int64_t stratum_of(const Dataset& dataset, int64_t index) {
  return dataset.target_size() > 0 ? 0 : dataset.label(index);
}

/// For each sample, the first of its group of copies: equal samples, near-duplicates by their content, also mirrored
/// or turned, and files that Roboflow has named as augmentations of one picture. Unless
/// `only_sure`, a few that are merely similar count too, which does a split no harm.
std::vector<int32_t> group_copies(const Dataset& dataset, const Identities& identities, bool only_sure = false);

}  // namespace tarn
