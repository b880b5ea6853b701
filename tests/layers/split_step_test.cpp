#include <algorithm>
#include <numeric>

#include "support/helpers.hpp"

namespace tarn::test {
namespace {

const std::string kLayers = R"(
  { name = "conv", type = "conv", out_channels = 20, kernel_size = 3 },
  { name = "norm", type = "batch_norm" },
  { type = "relu" },
  { name = "out", type = "conv", out_channels = 2, kernel_size = 1 },
])";
const Shape kInput{4, 18, 9, 7};
const Shape kOutput{4, 2, 7, 5};

/// A tensor as another library holds it, with the last axis fastest.
SplitStep::Operand operand(const std::string& name, const Shape& shape, bool has_grad) {
  std::vector<int64_t> strides(shape.begin(), shape.end());
  std::exclusive_scan(strides.rbegin(), strides.rend(), strides.rbegin(), int64_t{1}, std::multiplies());
  return {name, strides, has_grad, name == "x"};
}

/// The same layers twice: with a plain input, and with the input as a parameter.
struct TwoNetworks {
  TwoNetworks() {
    plain.build(kInput, device());
    split.build({1, 1}, device());
    for (const auto& [name, parameter] : plain.parameters()) {
      if (parameter->value.dtype() != DType::Float32) continue;
      parameters.push_back(operand(name, parameter->value.shape(), parameter->is_learned()));
      values.push_back(parameter->value.read());
      if (parameter->is_learned()) learned.push_back(parameter);
    }
  }

  Network plain{config_of("[model]\ninput = [1]\nlayers = [" + kLayers)};
  Network split{config_of(
      "[model]\ninput = [1]\nlayers = [{ name = 'x', type = 'tensor', shape = [4, 18, 9, 7], learned = true }," +
      kLayers)};
  std::vector<SplitStep::Operand> parameters{operand("x", kInput, true)};
  std::vector<Array> values{Array(kInput, DType::Float32)};
  std::vector<Parameter*> learned;
};

std::vector<void*> addresses_of(std::vector<Array>& first, std::vector<Array>& second) {
  std::vector<void*> addresses;
  for (std::vector<Array>* arrays : {&first, &second}) {
    for (Array& array : *arrays) addresses.push_back(array.bytes().data());
  }
  return addresses;
}

void last_share_first(size_t phases, int64_t shares, const std::function<void(size_t, int64_t)>& work) {
  for (size_t phase = 0; phase < phases; ++phase) {
    for (int64_t share = shares - 1; share >= 0; --share) work(phase, share);
  }
}

}  // namespace

TEST_CASE_FIXTURE(TwoNetworks,
                  "a split step gives the network's results on the caller's memory, with passes that overlap") {
  const SplitStep step(split, parameters, {operand("out", kOutput, true)});
  const Shape arena_shape{static_cast<int64_t>(step.arena_bytes() / sizeof(float))};
  const Tensors arenas{Tensor::empty(device(), arena_shape), Tensor::empty(device(), arena_shape)};
  std::vector<Array> outputs[2] = {{Array(kOutput, DType::Float32)}, {Array(kOutput, DType::Float32)}};
  for (const size_t pass : {0U, 1U}) {
    values.front() = random_array(kInput, pass);
    step.forward(addresses_of(values, outputs[pass]), arenas[pass].address().pointer());
  }
  values.front() = Array(kInput, DType::Float32);
  for (const size_t pass : {0U, 1U}) {
    std::vector<Array> grads{random_array(kOutput, 7), Array(kInput, DType::Float32)};
    for (Parameter* parameter : learned) {
      grads.emplace_back(parameter->value.shape(), DType::Float32);
      parameter->grad = {};
    }
    step.backward(addresses_of(values, grads), arenas[pass].address().pointer(), last_share_first);
    CHECK(relative_error(outputs[pass][0], plain.forward(random_tensor(kInput, pass)).read()) < 1e-5);
    CHECK(relative_error(grads[1], plain.backward(random_tensor(kOutput, 7)).read()) < 1e-4);
    for (const size_t at : {0U, 2U, 3U, 4U, 5U})  // before a batch norm, a bias has a gradient of zero
      CHECK(relative_error(grads[at + 2], learned[at]->grad.read()) < 1e-4);
  }
  const auto mean = std::ranges::find(parameters, "norm.running_mean", &SplitStep::Operand::name) - parameters.begin();
  const Array& moved = values.at(static_cast<size_t>(mean));
  CHECK(relative_error(moved, weights_of(plain).arrays.at("norm.running_mean")) < 1e-5);
  CHECK_FAILS("this pass takes", step.forward({}, nullptr));
}

TEST_CASE_FIXTURE(TwoNetworks, "a split step refuses operands that it cannot take") {
  CHECK_FAILS("no parameter \"y\"", SplitStep(split, {operand("y", kInput, true)}, {}));
  CHECK_FAILS("so it has no gradient", SplitStep(split, {operand("norm.running_var", {20}, true)}, {}));
  CHECK_FAILS("leave gaps", SplitStep(split, parameters, {operand("out", {4, 2, 7, 6}, true)}));
  CHECK_FAILS("needs the strides of", SplitStep(split, parameters, {operand("out", {4, 2}, true)}));
}

}  // namespace tarn::test
