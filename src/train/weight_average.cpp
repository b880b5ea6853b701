#include "train/weight_average.hpp"

#include "graph/recorder.hpp"
#include "tarn/ops.hpp"

namespace tarn {

WeightAverage::WeightAverage(Layer& network, double decay) : decay_(decay) {
  if (decay == 0) return;
  for (const auto& [name, parameter] : network.parameters()) {
    const Tensor& weight = parameter->value;
    if (parameter->frozen || parameter->role == Parameter::Role::Memory || !is_floating(weight.dtype())) continue;
    const Tensor average = averages_[name] = Tensor::empty(network.device(), weight.shape(), weight.dtype());
    average.copy_from(weight);
    pairs_.emplace_back(average, weight);
  }
  share_ = Tensor::full(network.device(), {}, 1);
  step_.emplace(network.device(), [&] {
    const SourceScope source("average");
    for (const auto& [average, weight] : pairs_) ops::assign({{average, average + (weight - average) * share_}});
    return Tensors{};
  });
}

void WeightAverage::update(int64_t steps) {
  if (!step_) return;
  const auto share = static_cast<float>(std::max(1 - decay_, 9 / static_cast<double>(steps + 8)));
  share_.write<float>({&share, 1});
  step_->run();
}

void WeightAverage::swap() {
  for (const auto& [average, weight] : pairs_) {
    const Tensor spare = Tensor::empty(weight.device(), weight.shape(), weight.dtype());
    spare.copy_from(weight);
    weight.copy_from(average);
    average.copy_from(spare);
  }
}

void WeightAverage::lend(const std::function<void()>& use) {
  swap();
  use();
  swap();
}

}  // namespace tarn
