#include "tarn/evaluation.hpp"

#include "tensor/fail.hpp"
#include "train/confusion.hpp"
#include "train/evaluator.hpp"

namespace tarn {

Evaluation evaluate(Layer& network, const Data& data, const LossOptions& loss, ConfusionForm form, int64_t tile) {
  if (!network.is_built()) fail("call build() before evaluate()");
  if (data.test == nullptr) fail("there is no test set");
  const Loss function(network.device(), loss);
  const Job job(network, loss, data, *data.test);
  Evaluator evaluator(job, *data.test, data.normalization, function, single_process(), tile);
  check_confusion_size(job.classes(), form);
  Evaluation scores = evaluator.run();
  fill_confusion(scores, form);
  return scores;
}

Evaluation evaluate(Layer& network, const Dataset& dataset, const Normalization& normalization, const LossOptions& loss,
                    ConfusionForm form) {
  const std::shared_ptr<const Dataset> unowned(std::shared_ptr<void>(), &dataset);
  return evaluate(network, {.test = unowned, .normalization = normalization}, loss, form);
}

}  // namespace tarn
