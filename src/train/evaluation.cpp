#include "tarn/evaluation.hpp"

#include <algorithm>

#include "tensor/fail.hpp"
#include "tensor/numbers.hpp"
#include "train/evaluator.hpp"

namespace tarn {

Evaluation evaluate(Network& network, const Dataset& dataset, const Normalization& normalization,
                    const LossOptions& loss) {
  if (!network.is_built()) fail("call build() before evaluate()");
  const Loss function(network.device(), loss);
  return Evaluator(network, dataset, normalization, function, single_process()).run();
}

std::vector<Confusion> commonest_confusions(const Evaluation& scores, size_t most) {
  std::vector<Confusion> cells;
  for (int64_t label = 0; label < std::ssize(scores.confusion); ++label) {
    const std::vector<int64_t>& row = scores.confusion[to_size(label)];
    for (int64_t prediction = 0; prediction < std::ssize(row); ++prediction) {
      const int64_t count = row[to_size(prediction)];
      if (count > 0 && label != prediction) cells.push_back({label, prediction, count});
    }
  }
  std::ranges::stable_sort(cells, std::greater(), &Confusion::count);
  cells.resize(std::min(cells.size(), most));
  return cells;
}

}  // namespace tarn
