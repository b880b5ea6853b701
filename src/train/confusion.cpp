#include "train/confusion.hpp"

#include <algorithm>

#include "tensor/fail.hpp"
#include "tensor/numbers.hpp"

namespace tarn {

void check_confusion_size(int64_t classes, ConfusionForm form) {
  constexpr int64_t kMaxDenseClasses = 1 << 14;  // the matrix then takes 2 GiB
  if (form == ConfusionForm::Sparse || classes <= kMaxDenseClasses) return;
  fail("the model has {} classes, past the limit of {} for a dense confusion matrix. Use ConfusionForm::Sparse.",
       classes, kMaxDenseClasses);
}

void fill_confusion(Evaluation& scores, ConfusionForm form) {
  if (form == ConfusionForm::Sparse) return;
  const size_t classes = to_size(scores.sparse_confusion.classes);
  scores.confusion.assign(classes, std::vector<int64_t>(classes));
  for (const auto& [label, prediction, count] : scores.sparse_confusion.cells) {
    scores.confusion[to_size(label)][to_size(prediction)] = count;
  }
}

SparseConfusion sparse_confusion_of(const Evaluation& scores) {
  if (scores.confusion.empty()) return scores.sparse_confusion;
  SparseConfusion sparse{std::ssize(scores.confusion)};
  for (int64_t label = 0; label < sparse.classes; ++label) {
    const std::vector<int64_t>& row = scores.confusion[to_size(label)];
    for (int64_t prediction = 0; prediction < std::ssize(row); ++prediction) {
      if (const int64_t count = row[to_size(prediction)]; count > 0) sparse.cells.push_back({label, prediction, count});
    }
  }
  return sparse;
}

std::vector<Confusion> commonest_confusions(const Evaluation& scores, size_t most) {
  std::vector<Confusion> cells = sparse_confusion_of(scores).cells;
  std::erase_if(cells, [](const Confusion& cell) { return cell.label == cell.prediction; });
  std::ranges::stable_sort(cells, std::greater(), &Confusion::count);
  cells.resize(std::min(cells.size(), most));
  return cells;
}

}  // namespace tarn
