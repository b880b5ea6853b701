#pragma once

#include "support/helpers.hpp"

namespace tarn::test {

/// A small task, and a network for it with dropout and batch norm. An epoch has three full batches and one of 2.
struct Stripes {
  Stripes() {
    write_stripes(folder, "data");
    data = load_idx(folder / "data");
  }

  static std::unique_ptr<Network> make_network() {
    auto network = std::make_unique<Network>();
    network->add<Conv>({.out_channels = 4, .kernel_size = 3});
    network->add<Relu>();
    network->add<MaxPool>({.kernel_size = 2});
    network->add<BatchNorm>({.momentum = 0.5});
    network->add<Flatten>();
    network->add<Dropout>({.p = 0.1});
    network->add<Linear>({.out_features = 3});
    return network;
  }

  /// Trains a new network, and returns its weights.
  TensorFile train(const OptimizerOptions& optimizer = Adam{.lr = 0.02}, const LossOptions& loss = CrossEntropy{}) {
    net = make_network();
    history = Trainer(*net, where, optimizer, loss).fit(data, options);
    return weights_of(*net);
  }

  double steps_taken() const { return weights_of(*net).arrays.at("3.num_batches_tracked").to_vector().front(); }

  TemporaryFolder folder;
  Data data;
  Device where = device();
  FitOptions options{.epochs = 4, .batch_size = 16, .verbose = false};
  std::unique_ptr<Network> net;
  std::vector<EpochMetrics> history;
};

}  // namespace tarn::test
