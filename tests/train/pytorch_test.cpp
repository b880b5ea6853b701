// Optimizers, losses and schedules against the results of support/pytorch_results.py.

#include <cmath>

#include "support/helpers.hpp"

namespace tarn::test {
namespace {

void check_optimizer(const PyTorchCase& expected, const Device& on, bool recorded) {
  constexpr int64_t kBatch = 5;
  INFO(expected.name, " on ", on.description(), ", recorded: ", recorded);
  const Tensor inputs(on, expected["inputs"]);
  const Tensor grads(on, expected["grads"]);
  const Tensor x = Tensor::empty(on, inputs.shape().with(0, kBatch));
  const Tensor grad = Tensor::empty(on, grads.shape().with(0, kBatch));
  Linear layer({.out_features = grad.shape()[1]});
  layer.build(x.shape(), on);
  expected.load_into(layer);

  const FitOptions options = read_fit_options(expected.config);
  Optimizer optimizer(layer, read_optimizer(expected.config), {options.clip_grad_norm, options.clip_grad_value});
  const auto update = [&] {
    layer.forward(x);
    layer.backward(grad);
    optimizer.step();
    return Tensors();
  };
  std::optional<Step> step;
  if (recorded) step.emplace(on, update);
  for (int64_t first = 0; first < inputs.shape().batch(); first += kBatch) {
    x.copy_from(inputs.rows(first, kBatch));
    grad.copy_from(grads.rows(first, kBatch));
    step ? step->run() : void(update());
  }
  check_close(weights_of(layer), expected.weights("after"), 2e-6);
}

}  // namespace

TEST_CASE("every optimizer and both clippings agree with PyTorch") {
  for (const PyTorchCase& expected : pytorch_cases("optimizer")) {
    check_optimizer(expected, reference(), false);
    check_optimizer(expected, device(), false);
    check_optimizer(expected, device(), true);
  }
}

// PyTorch iterates in bfloat16, so the definition is the closer check.
TEST_CASE("Muon takes each singular value of the gradient through its polynomial, and AdamW's step for a bias") {
  const auto iterated = [](double x) {
    for (int step = 0; step < 5; ++step) x = 3.4445 * x - 4.775 * std::pow(x, 3) + 2.0315 * std::pow(x, 5);
    return x;
  };
  for (const int64_t outputs : {2, 4}) {
    Linear layer({.out_features = outputs});
    layer.build({2, 3}, device());
    for (const auto& [name, parameter] : layer.parameters())
      parameter->value.write(Array(parameter->value.shape(), DType::Float32));
    Optimizer optimizer(layer, Muon{.lr = 0.5});
    layer.forward(Tensor(device(), Array({2, 3}, std::vector<float>{0, 1, 0, 0, 0, 1})));
    Array grad({2, outputs}, DType::Float32);
    grad.values<float>()[0] = 3;
    grad.values<float>()[static_cast<size_t>(outputs + 1)] = -4;
    layer.backward(Tensor(device(), grad));
    optimizer.step();
    const double rate = 0.5 * 0.2 * std::sqrt(std::max(3.0, static_cast<double>(outputs)));
    std::vector<double> expected(static_cast<size_t>(3 * outputs));
    expected[1] = -rate * iterated(0.6);
    expected[5] = rate * iterated(0.8);
    const TensorFile after = weights_of(layer);
    CHECK(relative_error(after.arrays.at("weight"), Array({outputs, 3}, expected)) < 1e-4);
    CHECK(after.arrays.at("bias").to_vector()[1] == doctest::Approx(0.5));
  }
}

TEST_CASE("every loss and its gradient agree with PyTorch") {
  for (const PyTorchCase& expected : pytorch_cases("loss")) {
    for (const Device& on : {reference(), device()}) {
      INFO(expected.name, " on ", on.description());
      const LossResult result =
          Loss(on, read_loss(expected.config))({on, expected["output"]}, {on, expected["target"]});
      CHECK(relative_error(result.value.read(), expected["value"]) < 2e-6);
      CHECK(relative_error(result.grad.read(), expected["grad"]) < 2e-6);
    }
  }
}

TEST_CASE("every schedule agrees with PyTorch") {
  for (const PyTorchCase& expected : pytorch_cases("schedule")) {
    const Schedule schedule = read_schedule(expected.config);
    RunPosition at{.total_steps = 20, .steps_per_epoch = 4};
    for (const double rate : expected["rates"].values<double>()) {
      INFO(expected.name, " at step ", at.step);
      CHECK(learning_rate(schedule, 0.1, at) / rate == doctest::Approx(1).epsilon(1e-9));
      ++at.step;
    }
  }
}

}  // namespace tarn::test
