#include "train/evaluator.hpp"

#include <algorithm>
#include <numeric>

#include "tarn/ops.hpp"
#include "tensor/fail.hpp"
#include "tensor/numbers.hpp"
#include "train/batch_tensors.hpp"

namespace tarn {
namespace {

/// Fixed, so that a model scores the same whatever it was trained with.
constexpr int64_t kBatch = 128;

size_t predicted_class(std::span<const float> outputs, const LossOptions& loss) {
  if (outputs.size() > 1 || std::holds_alternative<CrossEntropy>(loss)) {
    return static_cast<size_t>(std::ranges::max_element(outputs) - outputs.begin());
  }
  return outputs.front() > (std::holds_alternative<Mse>(loss) ? 0.5F : 0.0F) ? 1 : 0;
}

}  // namespace

Batcher make_batcher(Network& network, const Dataset& dataset, const Normalization& normalization, const Loss& loss) {
  if (!network.is_built()) fail("call build() before using the network");
  const Shape& output = network.output_shape(network.size() - 1);
  if (output.rank() != 2) {
    fail("{}: gives {} per sample, but classes need one value each. End the model with flatten or linear.",
         network.layer(network.size() - 1).title(), output.sample().str());
  }
  return {dataset, normalization, network.sample_shape(), output.channels(), loss.takes_classes()};
}

Evaluator::Evaluator(Network& network, const Dataset& dataset, const Normalization& normalization, const Loss& loss)
    : network_(network),
      dataset_(dataset),
      loss_(loss),
      batcher_(make_batcher(network, dataset, normalization, loss)) {}

Evaluator::Pass& Evaluator::pass_for(int64_t batch) {
  if (const auto known = passes_.find(batch); known != passes_.end()) return known->second;
  const Shape shape = network_.sample_shape().batched(batch);
  const Tensor input = make_input(network_, shape);
  const Tensor target = make_target(network_, loss_, shape);
  Step step(network_.device(), [&] {
    const Tensor output = network_.forward(ops::reshape(input, shape), Mode::Inference);
    return Tensors{output, loss_(output, target).value};
  });
  return passes_.emplace(batch, Pass{input, target, std::move(step)}).first->second;
}

double Evaluator::weight_of(int64_t label) const {
  const auto* entropy = std::get_if<CrossEntropy>(&loss_.options());
  return entropy == nullptr || entropy->weight.empty() ? 1 : entropy->weight[to_size(label)];
}

Evaluation Evaluator::run() {
  const size_t classes = to_size(batcher_.classes());
  Evaluation result{.confusion = std::vector(classes, std::vector<int64_t>(classes))};
  double total_weight = 0;
  for (int64_t first = 0; first < dataset_.size(); first += kBatch) {
    std::vector<int64_t> indices(to_size(std::min(kBatch, dataset_.size() - first)));
    std::iota(indices.begin(), indices.end(), first);
    Pass& pass = pass_for(std::ssize(indices));
    batcher_.fill(indices, pass.input, pass.target);
    pass.step.run();
    const std::vector<float> outputs = pass.step.outputs()[0].to_vector();
    const double batch_loss = pass.step.outputs()[1].item();
    const size_t width = outputs.size() / indices.size();
    for (size_t i = 0; i < indices.size(); ++i) {
      const int64_t label = dataset_.label(indices[i]);
      ++result.confusion[to_size(label)][predicted_class({&outputs[i * width], width}, loss_.options())];
      result.loss += batch_loss * weight_of(label);
      total_weight += weight_of(label);
    }
  }
  if (total_weight > 0) result.loss /= total_weight;
  for (size_t label = 0; label < classes; ++label)
    result.accuracy += static_cast<double>(result.confusion[label][label]);
  result.accuracy /= static_cast<double>(dataset_.size());
  return result;
}

Evaluation evaluate(Network& network, const Dataset& dataset, const Normalization& normalization,
                    const LossOptions& loss) {
  if (!network.is_built()) fail("call build() before evaluate()");
  const Loss function(network.device(), loss);
  return Evaluator(network, dataset, normalization, function).run();
}

}  // namespace tarn
