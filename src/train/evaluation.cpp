#include "tarn/evaluation.hpp"

#include "tensor/fail.hpp"
#include "train/confusion.hpp"
#include "train/evaluator.hpp"

namespace tarn {

Evaluation evaluate(Network& network, const Dataset& dataset, const Normalization& normalization,
                    const LossOptions& loss, ConfusionForm form) {
  if (!network.is_built()) fail("call build() before evaluate()");
  const Loss function(network.device(), loss);
  Evaluator evaluator(network, dataset, normalization, function, single_process());
  check_confusion_size(evaluator.classes(), form);
  Evaluation scores = evaluator.run();
  fill_confusion(scores, form);
  return scores;
}

}  // namespace tarn
