#include "tarn/gradient_check.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "graph/random.hpp"
#include "tensor/device_memory.hpp"
#include "tensor/fail.hpp"
#include "tensor/numbers.hpp"

namespace tarn {
namespace {

constexpr double kStep = 1e-5;
constexpr size_t kMaxPointsPerTensor = 64;

Tensor random_tensor(const Device& device, const Shape& shape, uint64_t key) {
  const random::Stream stream = random::stream(key, 0, 0);
  std::vector<float> values(to_size(shape.elements()));
  for (uint32_t i = 0; i < values.size(); ++i) values[i] = 4 * random::uniform(stream, i) - 2;
  return {device, Array(shape, values)};
}

/// Compares `grad` with the slope of `objective` along elements of `tensor`.
void compare(const std::string& name, const Tensor& tensor, const Tensor& grad,
             const std::function<double()>& objective, GradientCheck& check) {
  std::vector<double> values = tensor.to_vector<double>();
  const std::vector<double> claimed = grad ? grad.to_vector<double>() : std::vector(values.size(), 0.0);
  double scale = 1e-2;
  for (const double slope : claimed) scale = std::max(scale, std::abs(slope));
  const double here = objective();
  for (size_t i = 0; i < values.size(); i += ceil_div(values.size(), kMaxPointsPerTensor)) {
    const auto slope_towards = [&, original = values[i]](double step) {
      values[i] = original + step;
      tensor.write<double>(values);
      values[i] = original;
      return (objective() - here) / step;
    };
    const double right = slope_towards(kStep);
    const double left = slope_towards(-kStep);
    if (std::abs(right - left) > 1e-3 * std::max(scale, std::abs(right))) {
      ++check.kinks;
      continue;
    }
    ++check.compared;
    const double error = std::abs((right + left) / 2 - claimed[i]) / scale;
    if (error > check.worst_error || std::isnan(error)) {
      check.worst_error = error;
      check.worst_place = fmt::format("{}[{}]", name, i);
    }
  }
  tensor.write<double>(values);
}

}  // namespace

GradientCheck check_gradients(Layer& layer, const Shapes& inputs, const Device& reference, uint64_t seed) {
  if (reference.memory().stored_type(DType::Float32) != DType::Float64) {
    fail("finite differences need the float64 reference device, got {}", reference.description());
  }
  Tensors tensors;
  for (const Shape& shape : inputs)
    tensors.push_back(random_tensor(reference, shape, random::derive(seed, tensors.size())));
  const Tensor direction = random_tensor(reference, layer.build_all(tensors, reference, seed).front().shape(), ~seed);

  // Putting the state back makes every pass draw the same random numbers.
  std::vector<std::pair<Tensor, Array>> state;
  for (const auto& [name, parameter] : layer.parameters()) {
    if (parameter->role != Parameter::Role::Weight) state.emplace_back(parameter->value, parameter->value.read());
  }
  const auto forward = [&] {
    Tensor output = layer.forward_all(tensors).front();
    for (const auto& [tensor, values] : state) tensor.write(values);
    return output;
  };
  const auto objective = [&, weights = direction.to_vector<double>()] {
    const auto output = forward().to_vector<double>();
    layer.discard_frame();
    return std::inner_product(output.begin(), output.end(), weights.begin(), 0.0);
  };

  layer.clear_grads();
  forward();
  const Tensors grads = layer.backward_all(direction);
  GradientCheck check;
  for (size_t i = 0; i < tensors.size(); ++i)
    compare(fmt::format("input {}", i), tensors[i], grads[i], objective, check);
  for (const auto& [name, parameter] : layer.parameters()) {
    if (parameter->role == Parameter::Role::Weight) compare(name, parameter->value, parameter->grad, objective, check);
  }
  layer.clear_grads();
  return check;
}

}  // namespace tarn
