#pragma once

#include "data/readers.hpp"

namespace tarn {

/// The class names for data that has not been given any. Empty if its labels simply count from 0.
std::vector<std::string> find_class_names(const Stored& stored, const LabelHints& hints);

/// The class of each of the label names. Throws, with its place, for a label that is no class.
std::vector<int64_t> match_classes(const Stored& stored, const std::vector<std::string>& class_names);

/// Throws if the labels have more names than the model has classes, and names the rarest, which may be a slip.
void check_class_count(const Stored& stored, const LabelHints& hints);

}  // namespace tarn
