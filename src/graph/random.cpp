#include "tarn/random.hpp"

#include <numbers>

#include "graph/random.hpp"
#include "tarn/ops.hpp"
#include "tensor/fail.hpp"

namespace tarn {

Random::Random(const Device& device, uint64_t seed) : Random(Tensor::full(device, {}, 0, DType::Int64), seed) {}

Random::Random(Tensor counter, uint64_t seed) : counter_(std::move(counter)), key_(random::derive(~seed, 0)) {}

Tensor Random::uniform(const Shape& shape) const {
  Tensor numbers = ops::uniform(shape, key_, counter_);
  ops::increment(counter_);
  return numbers;
}

// Box and Muller's transform.
Tensor Random::normal(const Shape& shape) const {
  const Expr radius = sqrt(-2 * log(1 - uniform(shape)));
  return radius * cos(uniform(shape) * (2 * std::numbers::pi));
}

Tensor Random::integers(const Shape& shape, int64_t low, int64_t high) const {
  constexpr int64_t kLargest = 1 << 23;
  if (low >= high || low < -kLargest || high > kLargest)
    fail("random integers need a low below the high, both within {} of zero, got {} and {}", kLargest, low, high);
  return cast(floor(uniform(shape) * static_cast<double>(high - low)) + static_cast<double>(low), DType::Int32);
}

}  // namespace tarn
