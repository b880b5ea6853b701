// Finite differences, calls, replay and the model file agree on programs that nobody wrote.

#include "support/random_program.hpp"

namespace tarn::test {
namespace {

#ifdef TARN_SANITIZE
constexpr uint32_t kPrograms = 8;
#else
constexpr uint32_t kPrograms = 60;
#endif

/// A program that runs twice, under losses that reach into it.
struct Problem {
  Problem(uint32_t seed, const Device& on) : program(seed), kind(seed % 3), x(random_tensor({3, 4, 4, 4}, seed, on)) {
    program.build(x.shape(), on, seed);
  }

  Tensor objective() {
    const Tensor first = program(x);
    const Tensor inner = program.kept;
    const Tensor second = program(first * 0.5 - x);
    const Tensor penalty = sum(pow(program.parameters().front().parameter->value, 2));
    const Loss nested(x.device(), CustomLoss{[&](const Tensor& output, const Tensor& target) {
                        return Tensor(Loss(x.device(), SmoothL1{})(output, target).value + mean(inner * output));
                      }});
    const Tensor loss = kind == 0   ? cross_entropy(second, argmax(x))
                        : kind == 1 ? bce_with_logits(second, sigmoid(first))
                                    : nested.value(second, x);
    return loss * 2 + penalty * 0.1 + mse_loss(inner, 0.5);
  }

  RandomProgram program;
  uint32_t kind;
  Tensor x;
};

/// The slope along a random direction through all weights and the input: by differences, and by the gradients.
std::pair<double, double> slopes_of(Problem& problem) {
  std::vector<std::pair<Tensor, Array>> state;
  Tensors moved{problem.x};
  for (const auto& [name, parameter] : problem.program.parameters()) {
    state.emplace_back(parameter->value, parameter->value.read(DType::Float64));
    if (parameter->is_learned()) moved.push_back(parameter->value);
  }
  state.emplace_back(problem.x, problem.x.read(DType::Float64));
  const auto start_over = [&] {
    for (const auto& [tensor, values] : state) tensor.write(values);
  };
  const auto direction = [&](size_t i) { return random_tensor(moved[i].shape(), i, reference()); };
  const auto value_at = [&](double distance) {
    start_over();
    for (size_t i = 0; i < moved.size(); ++i) assign(moved[i], moved[i] + direction(i) * distance);
    return problem.objective().item();
  };
  problem.program.train();
  const double differences = (value_at(1e-8) - value_at(-1e-8)) / 2e-8;
  start_over();
  const Tensors grads = grad(moved, [&] { return problem.objective(); });
  start_over();
  backward([&] { return problem.objective(); });
  double claimed = 0;
  for (size_t i = 0; i < moved.size(); ++i) claimed += grads[i] ? sum(grads[i] * direction(i)).item() : 0;
  for (size_t i = 1; const auto& [name, parameter] : problem.program.parameters()) {
    if (!parameter->is_learned()) continue;
    const Tensor& asked = grads[i++];
    CHECK((asked ? asked.read() : Array()) == (parameter->grad ? parameter->grad.read() : Array()));
  }
  return {differences, claimed};
}

TensorFile trained(uint32_t seed, const Device& on, bool replayed) {
  Problem problem(seed, on);
  Optimizer optimizer(problem.program, Sgd{.lr = 0.01, .momentum = 0.9}, {.norm = 10});
  const auto update = [&] { return optimizer.minimize([&] { return problem.objective(); }); };
  std::optional<Step> step;
  if (replayed) step.emplace(on, update);
  for (int run = 0; run < 3; ++run) step ? step->run() : void(update());
  return weights_of(problem.program);
}

Array all_in_one(const TensorFile& file) {
  std::vector<float> all;
  for (const auto& [name, array] : file.arrays) std::ranges::copy(array.to_vector(), std::back_inserter(all));
  return {{std::ssize(all)}, all};
}

}  // namespace

TEST_CASE("the gradients of random programs agree with finite differences") {
  for (uint32_t seed = 0; seed < kPrograms; ++seed) {
    CAPTURE(seed);
    Problem problem(seed, reference());
    const auto [differences, claimed] = slopes_of(problem);
    CHECK(claimed == doctest::Approx(differences).epsilon(1e-5));
  }
}

TEST_CASE("random programs train alike when they are called and when they are replayed") {
  for (uint32_t seed = 0; seed < kPrograms; ++seed) {
    CAPTURE(seed);
    const Array called = all_in_one(trained(seed, reference(), false));
    CHECK(relative_error(all_in_one(trained(seed, reference(), true)), called) < 1e-6);
    CHECK(relative_error(all_in_one(trained(seed, device(), true)), called) < 1e-4);
  }
}

TEST_CASE("the file of a random program has its weights, its outputs and its gradients") {
  const TemporaryFolder folder;
  for (uint32_t seed = 0; seed < kPrograms; ++seed) {
    CAPTURE(seed);
    Problem problem(seed, reference());
    backward([&] { return problem.objective(); });  // moves the statistics
    save_model(problem.program, {}, folder / "model");
    const LoadedModel loaded = load_model(folder / "model", reference());
    load_weights(problem.program, folder / "model");
    const auto gradients = [&](Layer& model) {
      model.clear_grads();
      model.eval();
      TensorFile results;
      results.arrays["loss"] = backward([&] { return sum(sin(model(problem.x))); }).read();
      for (const auto& [name, parameter] : model.parameters()) {
        if (parameter->grad) results.arrays[name] = parameter->grad.read();
      }
      return all_in_one(results);
    };
    CHECK(relative_error(gradients(*loaded.network), gradients(problem.program)) < 1e-6);
  }
}

}  // namespace tarn::test
