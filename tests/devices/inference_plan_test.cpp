#include <doctest/doctest.h>

#include <algorithm>
#include <cmath>

#include "support/devices.hpp"
#include "tarn/tarn.hpp"

namespace tarn::test {
namespace {

Array waves(const Shape& shape, double frequency) {
  std::vector<double> values(static_cast<size_t>(shape.elements()));
  for (size_t i = 0; i < values.size(); ++i) values[i] = std::sin(frequency * static_cast<double>(i * i % 997)) + 0.1;
  return Array(shape, values).as(DType::Float32);
}

double largest_difference(const Tensor& a, const Tensor& b) {
  const std::vector<double> differences = ops::map(abs(a - b)).to_vector<double>();
  return std::ranges::max(differences);
}

}  // namespace

TEST_CASE("a recorded inference follows every kind of change to the weights") {
  Sequential net;
  net.add<Conv>({.out_channels = 8, .kernel_size = 3, .padding = 1});
  net.add<BatchNorm>();
  net.add<Relu>();
  net.add<Conv>({.out_channels = 8, .kernel_size = 3, .groups = 8, .bias = false});
  net.add<BatchNorm>();
  net.add<Relu>();
  const Tensor x(device(), waves({2, 3, 6, 6}, 1));
  net.build(x.shape(), device());
  const Tensor weight = net.parameters().front().parameter->value;
  Optimizer optimizer(net, Sgd{.lr = 0.01});
  const auto train = [&] {
    net.backward(net.forward(x));
    optimizer.step();
    return Tensors{};
  };
  Step training(device(), train);
  Step inference(device(), [&] { return Tensors{net.forward(x, Mode::Inference)}; });

  Tensor before = Tensor::full(device(), {2, 8, 4, 4}, 0);
  for (const std::function<void()>& change : std::vector<std::function<void()>>{
           [] {},
           [&] { x.write(waves(x.shape(), 2)); },
           [&] { weight.write(waves(weight.shape(), 3)); },
           [&] { weight.copy_from(ops::map(-weight)); },
           [&] { train(); },
           [&] { training.run(); },
       }) {
    change();
    inference.run();
    const Tensor expected = net.forward(x, Mode::Inference);
    CHECK(largest_difference(inference.outputs().front(), expected) < 1e-4);
    CHECK(largest_difference(before, expected) > 1e-2);
    before = expected;
  }
}

}  // namespace tarn::test
