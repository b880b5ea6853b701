#pragma once

#include "tarn/evaluation.hpp"

namespace tarn {

/// Throws if a matrix of this form would be past the limit.
void check_confusion_size(int64_t classes, ConfusionForm form);

/// Fills `scores.confusion` from the sparse matrix, if `form` asks for it.
void fill_confusion(Evaluation& scores, ConfusionForm form);

/// The sparse matrix, also of scores in which a program has set `confusion` itself.
SparseConfusion sparse_confusion_of(const Evaluation& scores);

}  // namespace tarn
