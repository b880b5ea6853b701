#pragma once

#include <map>
#include <set>

#include "config/text.hpp"
#include "data/readers.hpp"

namespace tarn {

constexpr size_t kMaxClasses = 65536;

inline bool is_whole(const std::string& name) { return whole_number(name).has_value(); }

/// Finds classes by their names, in any Unicode form, and in any letter case unless that alone tells two apart.
class ClassNames {
 public:
  explicit ClassNames(const std::vector<std::string>& classes);

  std::optional<int64_t> position_of(const std::string& name) const;
  /// Throws, with `place`, if there is no such class.
  int64_t find(const std::string& name, const std::string& place) const;

 private:
  std::vector<std::string> names_;
  std::map<std::string, int64_t> exact_, any_form_, any_case_;
};

/// If `classes` is empty, it gets the different names among `seen`, sorted. Those that are `declared` stay apart.
/// Throws if there are too many classes, or one twice.
ClassNames settle_classes(std::vector<std::string>& classes, const std::vector<std::string>& seen,
                          const std::set<std::string>& declared = {});

/// Fills in `options.classes` and `options.label_numbers` from the training data, where they are needed and not given.
void adopt_classes(const RawDataset& train, const TargetHints& hints, Preprocessing& options,
                   std::vector<std::string>& notes);
/// Fills in `options.classes` from the test data, for a model that has no names for them.
void adopt_test_classes(const RawDataset& test, const TargetHints& hints, Preprocessing& options,
                        std::vector<std::string>& notes);

/// The samples with their classes. Throws, with its place, for a label that is no class.
std::shared_ptr<Dataset> with_classes(RawDataset raw, const Preprocessing& options, std::vector<std::string>& notes);

/// Notes if the data has only one class or target and, for training data, which classes it lacks.
void note_missing_classes(const Dataset& dataset, Split split, const std::vector<std::string>& class_names,
                          const TargetHints& hints, std::vector<std::string>& notes);

}  // namespace tarn
