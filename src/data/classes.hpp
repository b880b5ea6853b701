#pragma once

#include "data/readers.hpp"

namespace tarn {

/// Fills in `options.classes` and `options.label_numbers` from the training data, where they are needed and not given.
void adopt_classes(const RawDataset& train, const TargetHints& hints, Preprocessing& options,
                   std::vector<std::string>& notes);

/// The class names for data that has not been given any. Empty if its labels simply count from 0.
std::vector<std::string> find_class_names(const RawDataset& stored, const TargetHints& hints);

/// The samples with their classes. Throws, with its place, for a label that is no class.
std::shared_ptr<Dataset> with_classes(RawDataset stored, const Preprocessing& options, std::vector<std::string>& notes);

/// Notes if the data has only one class or target and, for training data, which classes it lacks.
void note_missing_classes(const Dataset& dataset, Split split, const std::vector<std::string>& class_names,
                          const TargetHints& hints, std::vector<std::string>& notes);

}  // namespace tarn
