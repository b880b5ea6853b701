// The layers that are composed of several operations, against the results of support/pytorch_results.py.

#include "support/helpers.hpp"

namespace tarn::test {
namespace {

/// Runs both passes, eagerly or as one plan, and names the results as the case does.
TensorFile results_of(const PyTorchCase& given, bool recorded) {
  const auto layer = make_layer(given.config["layer"], "x");
  const Tensor x(device(), given["input"]);
  const Tensor grad(device(), given["grad_output"]);
  layer->build(x.shape(), device());
  given.load_into(*layer);
  std::vector<std::string> names{"output", "grad.input"};
  for (const auto& [name, parameter] : layer->parameters()) names.push_back("grad." + name);
  const auto passes = [&] {
    Tensors results{layer->forward(x)};
    results.push_back(layer->backward(grad));
    for (const auto& [name, parameter] : layer->parameters()) results.push_back(parameter->grad);
    layer->clear_grads();
    return results;
  };
  std::optional<Step> step;
  if (recorded) step.emplace(device(), passes).run();
  const Tensors results = step ? step->outputs() : passes();
  TensorFile file;
  for (size_t i = 0; i < names.size(); ++i) file.arrays.emplace(names[i], results[i].read());
  return file;
}

}  // namespace

TEST_CASE("single layers and their gradients agree with PyTorch") {
  for (const PyTorchCase& expected : pytorch_cases("layer")) {
    for (const bool recorded : {false, true}) {
      for (const auto& entry : results_of(expected, recorded).arrays) {
        INFO(expected.name, ", recorded: ", recorded, ", ", entry.first);
        CHECK(relative_error(entry.second, expected[entry.first]) < 5e-6);
      }
    }
  }
}

TEST_CASE("group_norm keeps a small variance beside a large mean") {
  GroupNorm layer({.num_groups = 1, .eps = 1e-9});
  const Tensor x(device(), Array({1, 2, 2}, std::vector<float>{4097, 4095, 4095, 4097}));
  layer.build(x.shape(), device());
  const Array expected({1, 2, 2}, std::vector<float>{1, -1, -1, 1});
  CHECK(relative_error(layer.forward(x, Mode::Inference).read(), expected) < 1e-6);
}

}  // namespace tarn::test
