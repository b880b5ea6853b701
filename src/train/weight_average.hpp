#pragma once

#include <map>

#include "tarn/network.hpp"
#include "tarn/step.hpp"

namespace tarn {

/// A moving average of the weights that train, and of batch norm's statistics. With a decay of 0 it does nothing.
class WeightAverage {
 public:
  WeightAverage(Layer& network, double decay);

  /// Takes in the weights after `steps` steps. Early on it forgets faster, so that the first weights do not linger.
  void update(int64_t steps);
  /// Exchanges the averages with the network's weights.
  void swap();
  /// Calls `use` while the network has the averages.
  void lend(const std::function<void()>& use);

  /// By the names of the weights.
  const std::map<std::string, Tensor>& tensors() const { return averages_; }

 private:
  double decay_;
  std::map<std::string, Tensor> averages_;
  std::vector<std::pair<Tensor, Tensor>> pairs_;
  Tensor share_;
  std::optional<Step> step_;
};

}  // namespace tarn
