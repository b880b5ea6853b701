// Whole networks on the device under test. A new shape may cost a kernel compilation, so there are few.

#include <algorithm>

#include "support/helpers.hpp"

namespace tarn::test {
namespace {

enum class Execution : uint8_t { Eager, Replayed };

/// The weights after three steps of a network with every pattern that a device may fuse, and the last loss.
TensorFile train_block(const Device& on, Execution execution) {
  Network net;
  net.add<Conv>({.out_channels = 16, .kernel_size = 3, .padding = 1});
  net.add<Relu>();
  net.add<MaxPool>({.kernel_size = 2});
  net.add<BatchNorm>();
  net.add<Conv>({.out_channels = 17, .kernel_size = 3, .padding = 1});
  net.add<Relu>();
  net.add<MaxPool>({.kernel_size = 2});
  net.add<Flatten>();
  net.add<Dropout>({.p = 0.25});
  net.add<Linear>({.out_features = 3});
  const Tensor x = random_tensor({5, 1, 9, 8}, 0, on);
  const Tensor target(on, Array({5}, std::vector<int32_t>{0, 1, 2, 1, 0}));
  net.build(x.shape(), on);
  const Loss loss(on);
  Optimizer optimizer(net, Sgd{.lr = 0.05, .momentum = 0.9}, {.norm = 2});
  const auto update = [&] {
    const LossResult result = loss(net.forward(x), target);
    net.backward(result.grad);
    optimizer.step();
    return Tensors{result.value};
  };
  Array last_loss;
  if (execution == Execution::Eager) {
    for (int i = 0; i < 3; ++i) last_loss = update().front().read();
  } else {
    Step step(on, update);
    for (int i = 0; i < 3; ++i) step.run();
    last_loss = step.outputs().front().read();
  }
  TensorFile result = weights_of(net);
  result.arrays["loss"] = last_loss;
  return result;
}

}  // namespace

TEST_CASE("a replayed step repeats bit for bit, and equals the eager, the unfused and the reference step") {
  const TensorFile replayed = train_block(device(), Execution::Replayed);
  CHECK(train_block(device(), Execution::Replayed).arrays == replayed.arrays);
  DeviceOptions unfused = device_options();
  unfused.fusion = false;
  {
    INFO("eager");
    check_close(replayed, train_block(device(), Execution::Eager), 1e-4);
  }
  {
    INFO("unfused");
    check_close(replayed, train_block(open_device(unfused), Execution::Replayed), 1e-4);
  }
  INFO("reference");
  check_close(replayed, train_block(reference(), Execution::Eager), 1e-4);
}

TEST_CASE("dropout draws the same on every device, and anew at each call") {
  const auto two_calls = [](const Device& on) {
    Dropout dropout({.p = 0.75});
    const Tensor ones = Tensor::full(on, {5, 17, 6, 7}, 1);
    dropout.build(ones.shape(), on, 3);
    CHECK(dropout.forward(ones, Mode::Inference).is(ones));
    return std::vector{dropout.forward(ones).to_vector(), dropout.forward(ones).to_vector()};
  };
  const auto calls = two_calls(device());
  CHECK(calls == two_calls(reference()));
  CHECK(calls[0] != calls[1]);
  const auto kept = std::ranges::count(calls[0], 4);
  CHECK(kept + std::ranges::count(calls[0], 0) == 3570);
  CHECK(std::abs(kept - 3570 / 4) < 100);  // four deviations
}

TEST_CASE("a branching network with batch norm trains as in PyTorch") {
  const PyTorchCase expected = pytorch_cases("network").front();
  const Tensor x(device(), expected["input"]);
  Network net(expected.config);
  net.build(x.shape(), device());
  expected.load_into(net);
  Optimizer optimizer(net, read_optimizer(expected.config));
  TrainingStep step(net, Loss(device()), optimizer, x.shape());
  step.input().write(expected["input"].values<float>());
  step.target().write(expected["target"]);
  for (const float loss : expected["losses"].values<float>()) {
    step.run();
    CHECK(step.loss().item() == doctest::Approx(loss).epsilon(1e-5));
  }
  check_close(weights_of(net), expected.weights("after"), 2e-5);
  CHECK(relative_error(net.forward(x, Mode::Inference).read(), expected["inference"]) < 2e-5);
}

}  // namespace tarn::test
