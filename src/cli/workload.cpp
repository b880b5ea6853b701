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

Setting config_or_model(const Arguments& arguments) {
  const std::filesystem::path first = find_model(arguments.configs.front());
  if (first.extension() != ".safetensors") return arguments.config();
  const std::vector<std::filesystem::path> others(arguments.configs.begin() + 1, arguments.configs.end());
  Setting merged = load_config(others, arguments.overrides, read_model_info(first).config);
  if (const Setting given = load_config(others, arguments.overrides); given["loss"]) merged.set("loss", given["loss"]);
  return merged;
}

Training::Training(const Learner& model)
    : options(frozen_as_configured(model)),
      loss(model.network().device(), read_loss(model.info().config)),
      optimizer(model.network(), read_optimizer(model.info().config),
                {options.clip_grad_norm, options.clip_grad_value}),
      step(model.network(), loss, optimizer, model.network().sample_shape().batched(options.batch_size)) {}

Workload::Workload(const Learner& model, bool inference) : network_(model.network()) {
  if (!inference) {
    input_ = training_.emplace(model).step.input();
    return;
  }
  const int64_t rows = read_fit_options(model.info().config).batch_size;
  input_ = Tensor::empty(network_.device(), network_.sample_shape().batched(rows));
  passes_.emplace(network_.device(), [&] { return Tensors{network_.forward(input_, Mode::Inference)}; });
}

void Workload::fill() {
  fill_randomly(input_, std::normal_distribution());
  if (!training_) return;
  const int64_t last_target = training_->loss.takes_classes() ? network_.output_shape().channels() - 1 : 1;
  fill_randomly(training_->step.target(), std::uniform_int_distribution<int64_t>(0, last_target));
  // At a rate of zero the step does the same work, and cannot learn the one batch until its gradients vanish.
  training_->optimizer.set_learning_rate(0);
}

}  // namespace tarn::cli
