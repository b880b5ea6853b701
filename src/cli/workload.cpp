#include "cli/workload.hpp"

#include <random>

namespace tarn::cli {
namespace {

void fill_randomly(const Tensor& tensor, auto distribution) {
  std::mt19937 generator;
  const int64_t rows = tensor.shape().batch();
  const int64_t at_once = std::max<int64_t>((1 << 20) / tensor.shape().sample().elements(), 1);
  for (int64_t first = 0; first < rows; first += at_once) {
    const Tensor part = tensor.rows(first, std::min(at_once, rows - first));
    std::vector<double> values(static_cast<size_t>(part.shape().elements()));
    for (double& value : values) value = static_cast<double>(distribution(generator));
    part.write(values);
  }
}

FitOptions frozen_as_configured(const Learner& model) {
  FitOptions options = read_fit_options(model.info().config);
  for (const std::string& prefix : options.freeze) model.network().freeze(prefix);
  return options;
}

}  // namespace

Training::Training(const Learner& model)
    : options(frozen_as_configured(model)),
      loss(model.network().device(), read_loss(model.info().config)),
      optimizer(model.network(), read_optimizer(model.info().config),
                {options.clip_grad_norm, options.clip_grad_value}),
      step(model.network(), loss, optimizer, model.network().sample_shape().batched(options.batch_size)) {}

Workload::Workload(const Learner& model, bool inference)
    : batch_size_(read_fit_options(model.info().config).batch_size) {
  Network& network = model.network();
  outputs_ = network.output_shape().channels();
  if (!inference) {
    input_ = training_.emplace(model).step.input();
    return;
  }
  input_ = Tensor::empty(model.network().device(), network.sample_shape().batched(batch_size_));
  passes_.emplace(model.network().device(), [&] { return Tensors{network.forward(input_, Mode::Inference)}; });
}

void Workload::fill() {
  fill_randomly(input_, std::normal_distribution());
  if (!training_) return;
  const int64_t last_target = training_->loss.takes_classes() ? outputs_ - 1 : 1;
  fill_randomly(training_->step.target(), std::uniform_int_distribution<int64_t>(0, last_target));
  // At a rate of zero the step does the same work, and cannot learn the one batch until its gradients vanish.
  training_->optimizer.set_learning_rate(0);
}

}  // namespace tarn::cli
