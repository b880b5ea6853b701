#include "tarn/training_step.hpp"

#include <algorithm>

#include "graph/operation.hpp"
#include "graph/shape_rules.hpp"
#include "train/method.hpp"

namespace tarn {
namespace {

/// Where each process normalises its own samples, the running statistics would drift apart.
void average_statistics(Layer& model, const Shard& share) {
  Tensors statistics;
  Tensors weighted;
  for (const auto& [name, parameter] : model.parameters()) {
    const bool is_running = parameter->role == Parameter::Role::Statistic && is_floating(parameter->value.dtype());
    if (!is_running || parameter->frozen) continue;
    statistics.push_back(parameter->value);
    weighted.push_back(
        ops::map(parameter->value * (static_cast<double>(share.count) / static_cast<double>(share.total))));
  }
  const Tensors means = ops::sum_over_processes(weighted);
  for (size_t i = 0; i < means.size(); ++i) ops::assign({{statistics[i], means[i]}});
}

/// A batch as `[N, values]`: the host then copies it as it is, and the device moves the channels.
Tensor make_input(Layer& model, const Shape& input) {
  model.build(input, model.device());  // refuses a batch that is past a limit, before memory is spent on it
  return Tensor::empty(model.device(), {input.batch(), input.sample().elements()});
}

Tensor make_target(Layer& model, const Loss& loss, const Shape& input) {
  const Shape shape = loss.target_shape(model.build(input, model.device()));
  return Tensor::full(model.device(), shape, 0, loss.takes_classes() ? DType::Int32 : DType::Float32);
}

}  // namespace

Tensor total_loss(const Layer& model, const Tensors& outputs, const std::function<Tensor(const Tensor& output)>& loss) {
  const std::vector<double> weights = model.loss_weights();
  Expr total = 0;
  for (size_t i = 0; i < weights.size(); ++i) {
    if (weights[i] == 0) continue;
    if (outputs.at(i).shape() != outputs.front().shape()) {
      fail("output {} has the shape {} and the first {}, so they cannot share a target. Set its loss_weights to 0.", i,
           outputs[i].shape().str(), outputs.front().shape().str());
    }
    total = total + loss(outputs[i]) * weights[i];
  }
  return ops::as_tensor(total);
}

Tensors whole_update(Layer& model, const std::function<Tensors()>& update) {
  model.finish_step();
  model.clear_grads();
  try {
    Tensors means = update();
    if (const Shard& share = current_shard(); share.processes != nullptr && !share.sync_batch_norm)
      average_statistics(model, share);
    std::ranges::transform(means, means.begin(), part_of_mean);
    return means;
  } catch (...) {
    model.clear_grads();
    throw;
  }
}

TrainingStep::TrainingStep(Layer& model, const Loss& loss, Optimizer& optimizer, const Shape& input, const Shard& share)
    : input_(make_input(model, input)),
      target_(make_target(model, loss, input)),
      step_(
          model.device(),
          [&] {
            const auto score = [&](const Tensor& output) { return loss.value(output, target_); };
            const auto objective = [&] {
              return total_loss(model, model.forward_all({reshape(input_, input)}), score);
            };
            return whole_update(model, [&] {
              const Tensor value = backward(model, objective);
              optimizer.step();
              return Tensors{value};
            });
          },
          share) {}

}  // namespace tarn
