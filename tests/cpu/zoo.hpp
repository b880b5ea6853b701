#pragma once

#include <set>

#include "support/helpers.hpp"

namespace tarn::test {

/// The configurations in a folder of the repository and below it, in order.
inline std::set<std::filesystem::path> configurations_in(const std::string& folder) {
  std::set<std::filesystem::path> paths;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(TARN_SOURCE_DIR "/" + folder)) {
    if (entry.is_regular_file()) paths.insert(entry.path());
  }
  return paths;
}

/// A configured model's training step on the CPU.
struct CpuTraining {
  CpuTraining(const Setting& config, const DeviceOptions& options, int64_t batch)
      : cpu(open_device(options)),
        net(config),
        input(net.sample_shape().batched(batch)),
        output(net.build(input, cpu)),
        loss(cpu, read_loss(config)),
        optimizer(net, read_optimizer(config)),
        step(net, loss, optimizer, input) {}

  Step inference() {
    return {cpu, [&] { return Tensors{net.forward(ops::reshape(step.input(), input), Mode::Inference)}; }};
  }

  Device cpu;
  Network net;
  Shape input;
  Shape output;
  Loss loss;
  Optimizer optimizer;
  TrainingStep step;
};

}  // namespace tarn::test
