#include "train/updater.hpp"

#include <utility>

#include "graph/recorder.hpp"
#include "tarn/ops.hpp"

namespace tarn {

GradientSum::GradientSum(Layer& model, const Device& device, Optimizer& optimizer)
    : model_(model), optimizer_(optimizer), share_(Tensor::full(device, {}, 1)), keeps_(Tensor::full(device, {}, 0)) {}

void GradientSum::add() {
  const SourceScope scope("accumulate");
  Tensors sums;
  Tensors grads;
  for (const auto& [name, parameter] : model_.parameters()) {
    if (!parameter->grad) continue;
    Tensor& sum = sums_[parameter];
    if (!sum) sum = Tensor::full(model_.device(), parameter->value.shape(), 0);
    sums.push_back(sum);
    grads.push_back(std::exchange(parameter->grad, {}));
  }
  model_.finish_step();
  grads = ops::sum_over_processes(grads);
  for (size_t i = 0; i < sums.size(); ++i) ops::assign({{sums[i], where(keeps_, sums[i], 0) + grads[i] * share_}});
}

void GradientSum::weigh(double share, bool is_first) {
  const std::array numbers{static_cast<float>(share), is_first ? 0.0F : 1.0F};
  share_.write(std::span(numbers).subspan(0, 1));
  keeps_.write(std::span(numbers).subspan(1, 1));
}

void GradientSum::prepare() {
  step_.emplace(model_.device(), [&] {
    for (const auto& [parameter, sum] : sums_) parameter->grad = sum;
    optimizer_.step();
    return Tensors{};
  });
}

}  // namespace tarn
