#include "tarn/loss.hpp"

#include <algorithm>

#include "graph/recorder.hpp"
#include "tensor/fail.hpp"
#include "train/typed_table.hpp"

namespace tarn {
namespace {

LossResult cross_entropy(const Tensor& logits, const Tensor& classes, const Tensor& class_weights, double smoothing) {
  if (logits.shape().rank() != 2) {
    fail("cross-entropy needs one logit per class, but the model gives {} per sample. End it with flatten or linear.",
         logits.shape().sample().str());
  }
  if (!class_weights) {
    const double share = 1 / static_cast<double>(ops::whole_batch(logits.shape()[0]));
    const auto samples = ops::cross_entropy(logits, classes, {}, smoothing, share);
    return {ops::sum(samples.losses), samples.grad};
  }
  if (class_weights.shape()[0] != logits.shape()[1]) {
    fail("loss.weight has {} values, but the model has {} outputs", class_weights.shape()[0], logits.shape()[1]);
  }
  const auto samples = ops::cross_entropy(logits, classes, class_weights, smoothing, 1);
  // A batch of only weightless classes teaches nothing; it must not end the run with 0 / 0.
  const Tensor weight = ops::sum_over_processes({ops::sum(samples.weights)}).front();
  const Tensor scale = ops::map(where(weight, 1 / weight, 0));
  return {ops::sum(samples.losses * scale), ops::map(samples.grad * scale)};
}

}  // namespace

void CrossEntropy::declare(Schema& schema) {
  schema.add("label_smoothing", label_smoothing, "The share of the target spread over all classes")
      .at_least(0)
      .at_most(1);
  schema.add("weight", weight, "One weight per class").at_least(0);
}

LossOptions read_loss(const Setting& config) {
  LossOptions options;
  read_typed_table(config, "loss", options);
  return options;
}

Loss::Loss(const Device& device, LossOptions options) : options_(std::move(options)) {
  checked_table(options_);
  const auto* entropy = std::get_if<CrossEntropy>(&options_);
  if (entropy != nullptr && !entropy->weight.empty()) {
    if (std::ranges::max(entropy->weight) == 0) fail("loss.weight must have a value above zero");
    class_weights_ = Tensor(device, Array({std::ssize(entropy->weight)}, entropy->weight).as(DType::Float32));
  }
}

LossResult Loss::operator()(const Tensor& output, const Tensor& target) const {
  const SourceScope scope("loss");
  if (const auto* entropy = std::get_if<CrossEntropy>(&options_)) {
    return cross_entropy(output, target, class_weights_, entropy->label_smoothing);
  }
  if (target.shape() != output.shape()) {
    fail("the target must have the output's shape {}, got {}", output.shape().str(), target.shape().str());
  }
  const int64_t rows = output.shape().batch();
  const int64_t values = output.shape().elements() / rows * ops::whole_batch(rows);
  const double share = 1 / static_cast<double>(values);
  if (std::holds_alternative<Mse>(options_)) {
    const Expr error = output - target;
    return {ops::sum(error * error * share), ops::map(error * (2 * share))};
  }
  const Expr entropy = rectify(output) - output * target + log(exp(-abs(output)) + 1);
  return {ops::sum(entropy * share), ops::map((sigmoid(output) - target) * share)};
}

}  // namespace tarn
